"""Says what share of an app's outputs is being judged and why, for the metric and the Overview."""

from typing import NamedTuple

from monitor.watching.closer_look.follower import Status

_WANTED = {
    "suspicion": "evidence of drift is rising",
    "recovery": "an alert is firing, and its recovery should show soon",
}
_HELD = {
    "max_extra": "today's extra records (max_extra) are used up",
    "budget": "the budget is needed for the base sample",
    "backlog": "the judge is behind",
}


class SampleRate(NamedTuple):
    rate: float
    reason: str
    """One of a few words, for a metric's label."""
    text: str
    is_raised: bool = False


def sample_rate(base: float, thinning: float, status: Status | None) -> SampleRate:
    """Describe an app's rate, given its configured one and the raise that the watcher wants."""
    if thinning < 1:
        text = f"Judging {percent(base * thinning)} of outputs, to make the budget last the day."
        return SampleRate(base * thinning, "thinned", text)
    usual = f"Judging {percent(base)} of outputs, the base rate."
    if not (status and status.look.reason):
        return SampleRate(base, "base", usual)
    if status.held_by:
        text = f"{usual} It would be raised, but {_HELD[status.held_by]}."
        return SampleRate(base, f"held_by_{status.held_by}", text)
    rate = max(base, status.rate)
    reason = status.look.reason
    if reason == "new_value":
        names = " and ".join(f"the new {where.title}" for where in status.look.slices)
        text = f"Judging {percent(rate)} of outputs from {names}, and {percent(base)} of the rest."
    else:
        text = f"Judging {percent(rate)} of outputs, up from {percent(base)}: {_WANTED[reason]}."
    return SampleRate(rate, reason, text, is_raised=True)


def percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"
