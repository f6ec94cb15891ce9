"""The registry of roles. `monitor.worker.role` says how to write one.

It lists paths, not classes, so that a role's optional packages load only when it runs.
"""

ROLES = {
    "score": "monitor.worker.score.role:ScoreRole",
    "watch": "monitor.worker.watch.role:WatchRole",
    "review": "monitor.worker.review.role:ReviewRole",
    "refine": "monitor.worker.refine.role:RefineRole",
}
DEFAULT_ROLES = ("score", "watch")
