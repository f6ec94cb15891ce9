"""Writes up a trial as a `Release`, with the sentences that give its reason."""

import math

from monitor.common.clock import DAY_SECONDS, HOUR_SECONDS, MINUTE_SECONDS, to_datetime
from monitor.common.text import counted, duration_in_words, one_line
from monitor.explain.summary import sentences
from monitor.messages import Release, ReleaseMeasure, ReleaseStatus, ReleaseSubset
from monitor.model.signals import FAIL, LOG_SCALES, Signal
from monitor.model.slices import Slice, slice_of
from monitor.watching.releases.batches import UNTAGGED
from monitor.watching.releases.difference import BlockSums
from monitor.watching.releases.findings import SignalFinding
from monitor.watching.releases.judgement import Judgement, Terms
from monitor.watching.releases.trial import Trial

_NAMED = 2  # The most measures, or subsets, in one sentence.
_STEPS = (DAY_SECONDS, HOUR_SECONDS, 10 * MINUTE_SECONDS, MINUTE_SECONDS)
_VERDICTS = {"worse": "worse than", "no_worse": "no worse than", "better": "better than"}


def described(trial: Trial, terms: Terms, status: ReleaseStatus = "running") -> Release:
    """Return the Release, whose `app` is for the caller to fill in."""
    judgement = trial.judgement(terms)
    subsets = trial.bad_subsets(terms)
    is_waiting = trial.verdict == "undecided" and status == "running"
    needed = judgement.results_needed() if is_waiting else None
    seconds = round(needed * trial.seconds_per_result) if needed else None
    summary = sentences(
        headline(trial, judgement),
        _subsets_in_words(subsets),
        _wait_in_words(trial, judgement, needed, seconds) if is_waiting else None,
        _method_in_words(trial, judgement),
    )
    return Release(
        app="",
        tag=trial.where.dimension,
        value=trial.where.value,
        baseline=None if trial.baseline == UNTAGGED else trial.baseline,
        verdict=trial.verdict,
        summary=summary,
        results=trial.results,
        decided_after=trial.decided_after,
        measures=[_measure(each, trial) for each in judgement.findings],
        worse_in=[_subset(where, evidence) for where, evidence in subsets.items()],
        side_by_side=not trial.is_alone,
        baseline_results=trial.ledger.baseline_results,
        results_needed=needed,
        seconds_needed=seconds,
        status=status,
        started_at=to_datetime(trial.started_at),
        last_seen_at=to_datetime(trial.last_seen_at),
        examples=trial.examples,
        history=trial.history_up_to(judgement),
    )


def headline(trial: Trial, judgement: Judgement) -> str:
    name = trial.where.title
    name = name[0].upper() + name[1:] if trial.where.dimension in ("model", "release") else name
    fail_rate = judgement.fail_rate
    if trial.verdict == "undecided":
        start = f"{name} is undecided after {counted(trial.results, 'result')}"
        if fail_rate is None:
            return f"{start}."
        return f"{start}: {_levels_in_words(fail_rate)} for {_other(trial)}."
    start = f"{name} {'was cleared, but is now' if trial.was_cleared else 'is'}"
    start = f"{start} {_VERDICTS[trial.verdict]} {_other(trial)}"
    named = _reasons(trial, judgement)[:_NAMED]
    reasons = [f"{_levels_in_words(each)} ({_interval_in_words(each)})" for each in named]
    return f"{start}: {', and '.join(reasons)}." if reasons else f"{start}."


def _reasons(trial: Trial, judgement: Judgement) -> list[SignalFinding]:
    return [each for each in judgement.findings if each.signal in (trial.harmed or [FAIL])]


def _other(trial: Trial) -> str:
    if trial.is_alone:
        return "the app's expected level"
    if trial.baseline == UNTAGGED:
        return f"the traffic with no {one_line(trial.where.dimension, 60)}"
    return slice_of(trial.where.dimension, trial.baseline).title


def _levels_in_words(finding: SignalFinding) -> str:
    signal = finding.signal
    evidence = finding.estimate.evidence
    own = signal.in_words(signal.shown(evidence.release_level))
    other = signal.in_words(signal.shown(evidence.baseline_level))
    return f"its {signal.title} is {own}, against {other}"


def _interval_in_words(finding: SignalFinding) -> str:
    signal = finding.signal
    low, high = _interval(finding)
    if signal.measure in LOG_SCALES:
        limit = f", where {_shown(signal, finding.limit):g} is allowed" if finding.limit else ""
        return f"{low:.1f} to {high:.1f} times as much{limit}"
    if signal.is_criterion:
        return f"{low:+.2f} to {high:+.2f}"
    return f"{100 * low:+.1f} to {100 * high:+.1f} points"


def _subsets_in_words(subsets: dict[Slice, BlockSums]) -> str | None:
    named = [
        f"{where.title}, where it fails {evidence.release_level:.0%}"
        f" against {evidence.baseline_level:.0%}"
        for where, evidence in list(subsets.items())[:_NAMED]
    ]
    return f"It is much worse for {', and for '.join(named)}." if named else None


def _wait_in_words(
    trial: Trial, judgement: Judgement, needed: int | None, seconds: float | None
) -> str | None:
    if judgement.is_incomparable:
        return None
    if judgement.fail_rate is None and trial.is_alone and trial.results:
        return "The app has too few earlier results under this rubric and judge to give a level."
    if judgement.fail_rate is None:
        return "A verdict needs judged results of both sides, and a pass needs hundreds or more."
    if needed is None:
        return "More results alone are unlikely to decide it."
    time = f", which takes about {_roughly(seconds)}" if seconds else ""
    others = [each.signal.title for each in judgement.awaited if each.signal != FAIL]
    is_about_others = others and judgement.fail_rate.is_within_limit
    about = f", to be sure of the {' and the '.join(others[:_NAMED])}" if is_about_others else ""
    return f"It needs about {counted(needed, 'more result')}{about}{time}."


def _roughly(seconds: float) -> str:
    step = next((each for each in _STEPS if seconds >= 2 * each), 1)
    return duration_in_words(round(seconds / step) * step)


def _method_in_words(trial: Trial, judgement: Judgement) -> str | None:
    if trial.is_alone:
        return _past_in_words(trial, judgement)
    if judgement.mix is None:
        return None
    tag = one_line(judgement.mix.tag, 60)
    if not judgement.is_incomparable:
        return f"It gets a different mix of {tag}, so like is compared with like."
    return (
        f"It gets a different kind of traffic: {judgement.mix.unmatched:.0%} of its results have a"
        f" {tag} that the baseline doesn't get, so we can't compare like with like. Split the"
        f" traffic at random, or if {tag} is part of the release, add it to releases.ignore_tags."
    )


def _past_in_words(trial: Trial, judgement: Judgement) -> str:
    """Say what a verdict rests on when nothing ran beside the release."""
    named = _reasons(trial, judgement)
    doubt = named[0].estimate.doubt if named else None
    if doubt is None:
        return "It took all the traffic, so it can only be compared with the days before."
    before = counted(round(doubt.days), "day") if doubt.days >= 2 else "hours"
    had_risen = doubt.rise > (named[0].limit or 0) / 2
    return sentences(
        f"It took all the traffic, so it is compared with the {before} before, allowing for the"
        " spread between days.",
        "The app was already worse than usual just before it, which is not held against it."
        if had_risen
        else None,
        "Anything else that changed at the same time would look the same.",
    )


def _shown(signal: Signal, difference: float) -> float:
    """Convert a difference on the watched scale to one in the signal's own unit, or to a ratio."""
    if scale := LOG_SCALES.get(signal.measure):
        return float(f"{math.exp(difference * scale.span):.3g}")
    return round(-difference if signal.is_criterion else difference, 4)


def _interval(finding: SignalFinding) -> tuple[float, float]:
    low, high = sorted(_shown(finding.signal, each) for each in (finding.low, finding.high))
    return low, high


def _measure(finding: SignalFinding, trial: Trial) -> ReleaseMeasure:
    signal = finding.signal
    evidence = finding.estimate.evidence
    verdict = finding.verdict
    if verdict == "worse" and trial.verdict != "worse":
        verdict = "undecided"  # It takes more to overturn a pass.
    return ReleaseMeasure(
        name=signal.name,
        baseline=signal.shown(evidence.baseline_level),
        current=signal.shown(evidence.release_level),
        difference=_shown(signal, finding.difference),
        interval=_interval(finding),
        limit=finding.limit and _shown(signal, finding.limit),
        verdict="worse" if signal in trial.harmed else verdict,
    )


def _subset(where: Slice, evidence: BlockSums) -> ReleaseSubset:
    return ReleaseSubset(
        tag=where.dimension,
        value=where.value,
        baseline=FAIL.shown(evidence.baseline_level),
        current=FAIL.shown(evidence.release_level),
    )
