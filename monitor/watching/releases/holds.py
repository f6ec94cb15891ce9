"""The answers that hold a release back, when there is no evidence, or none that can be trusted."""

from monitor.messages import Release
from monitor.model.slices import slice_of


def unseen(app: str, tag: str, value: str) -> Release:
    summary = (
        f"This app has not been seen to ship {slice_of(tag, value).title}. Check the app's name,"
        " and that the release is logged as the model or as a tag in alerts.drift.tags, beside or"
        " after another value."
    )
    return Release(app=app, tag=tag, value=value, verdict="undecided", summary=summary)


def voided(release: Release, blind_since: float) -> Release:
    """Take back for good a pass that a blind judge may have given."""
    was_over = release.last_seen_at is None or release.last_seen_at.timestamp() < blind_since
    if was_over or release.verdict in ("worse", "undecided"):
        return release
    summary = "Its pass is void, since the judge could not tell good answers from bad at the time."
    return release.model_copy(update={"verdict": "undecided", "summary": summary})


def held(release: Release, why: str) -> Release:
    """Take back a pass for as long as it can't be trusted. Harm that was found still stands."""
    if release.verdict == "worse":
        return release
    changes = {
        "verdict": "undecided",
        "summary": f"{why} It can't be cleared until that changes. So far: {release.summary}",
        "seconds_needed": None,
    }
    return release.model_copy(update=changes)
