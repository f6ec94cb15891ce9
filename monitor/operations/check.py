"""`monitor check`: tries every part that `run` needs, and says what each one did."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from difflib import get_close_matches
from enum import Enum, auto
from typing import NamedTuple

from monitor.common.clock import DAY_SECONDS, HOUR_SECONDS
from monitor.common.text import one_line
from monitor.common.yamlfile import did_you_mean
from monitor.config.sections import Config
from monitor.errors import Unreachable, UsageError
from monitor.intake.proposal.printing import advice_for
from monitor.intake.proposal.review import ReviewOutcome
from monitor.intake.reader import Intake
from monitor.intake.skips import SKIP_ADVICE
from monitor.judging.scorer import Scorer
from monitor.kafka.bus import Bus
from monitor.messages import AlertKind, Severity
from monitor.notifying.courier import Courier
from monitor.notifying.receivers.base import Receiver
from monitor.operations.app_settings import overruled, rubric_in_words, settings_in_words
from monitor.operations.membership import clash_with_running
from monitor.operations.survey import Survey, survey
from monitor.pipeline.canaries import read_canaries
from monitor.pipeline.clock_skew import skewed_apps
from monitor.pipeline.seal_secret import use_seal_secret
from monitor.state.tables import State
from monitor.watching.closer_look.forecast import AFTER, BEFORE, seconds_to_catch
from monitor.watching.state import WORKER

_APPS_SHOWN = 10
_OWN_ALERTS: dict[AlertKind, Severity] = {
    "judge_failing": "critical",
    "storage": "critical",
    "budget": "warning",
    "no_traffic": "warning",
}
"""The alerts about the worker itself, each with its highest severity."""


class FindingLevel(Enum):
    OK = auto()
    NOTE = auto()
    WARN = auto()
    DOUBT = auto()
    """The logs may be misread."""
    PASTE = auto()
    """Lines for the config."""
    FAIL = auto()
    DOWN = auto()
    """A server can't be reached."""
    UNSET = auto()
    """A setting that is needed is missing."""


class Finding(NamedTuple):
    level: FindingLevel
    subject: str
    text: str


async def check(config: Config, *, sample: int, send_test_alert: bool) -> AsyncIterator[Finding]:
    """Yield a finding for each part. One part that fails doesn't hide the others."""
    scorer = Scorer(config, give_up_after=5)
    for rubric in scorer.rubrics.values():
        yield Finding(FindingLevel.OK, "rubric", rubric_in_words(rubric))
    for app in config.apps:
        yield Finding(FindingLevel.OK, "app", settings_in_words(app, config, scorer))
        for text in overruled(app, config):
            yield Finding(FindingLevel.WARN, "app", text)
    async with aclosing(Intake(config.intake)) as intake:
        if config.canaries.file:
            canaries = await read_canaries(config.canaries.file, intake)
            yield Finding(FindingLevel.OK, "canaries", f"{len(canaries)} records")
        try:
            async with scorer:
                await scorer.probe()
            for judge in scorer.evaluators:
                model = judge.settings.model or "the local model"
                yield Finding(FindingLevel.OK, "judge", f"{model} answers")
        except Unreachable as error:
            yield Finding(FindingLevel.DOWN, "judge", str(error))
        except UsageError as error:  # With no key yet, one can still see how the logs are read.
            yield Finding(FindingLevel.UNSET, "judge", str(error))
        try:
            async for finding in _check_kafka(config, intake, scorer, sample):
                yield finding
        except Unreachable as error:
            yield Finding(FindingLevel.DOWN, "kafka", str(error))
    async for finding in _check_receivers(config, send_test_alert):
        yield finding


async def _check_kafka(
    config: Config, intake: Intake, scorer: Scorer, sample: int
) -> AsyncIterator[Finding]:
    async with Bus(config.kafka, give_up_after=2) as bus:
        topics = await bus.topics()
        yield Finding(
            FindingLevel.OK, "kafka", f"{', '.join(config.kafka.bootstrap_servers)} answers"
        )
        for problem in await bus.creation_problems():
            yield Finding(FindingLevel.FAIL, "topic", problem)
        state = State(bus)
        await state.load()
        use_seal_secret(state, scorer.seal)
        if clash := clash_with_running(state, config):
            yield Finding(FindingLevel.FAIL, "names", clash)
        seen: Counter[str] = Counter()
        for topic in config.kafka.input_topics:
            if topic not in topics:
                near = "".join(f" Did you mean {it}?" for it in get_close_matches(topic, topics, 1))
                problem = f"{topic} doesn't exist, or the Describe ACL is missing."
                yield Finding(
                    FindingLevel.FAIL, "topic", f"{problem} Check kafka.input_topics.{near}"
                )
                continue
            found = await survey(bus, topic, config, intake, scorer, sample)
            is_last = topic == config.kafka.input_topics[-1]  # A path need fit only one topic.
            verdict = await found.review.verdict(intake.unmatched_paths() if is_last else {})
            for finding in _reading(topic, found, verdict):
                yield finding
            if verdict.proposal:
                advice = advice_for(verdict.proposal, config.intake.mapping, config.privacy)
                yield Finding(FindingLevel.PASTE, "mapping", advice)
            if found.judged:
                yield _cost(found, config)
            if catch := _time_to_catch(found, config):
                yield catch
            seen.update(found.outputs)
        for finding in _apps_in_the_logs(seen, config, scorer):
            yield finding


def _apps_in_the_logs(seen: Counter[str], config: Config, scorer: Scorer) -> Iterator[Finding]:
    """Show what the apps get that the config does not name, and doubt a name that no log has."""
    if not (seen and config.apps):
        return
    unnamed = [app for app, _ in seen.most_common() if app not in config.apps]
    for app in unnamed[:_APPS_SHOWN]:
        yield Finding(FindingLevel.NOTE, "app", settings_in_words(app, config, scorer))
    for app in config.apps:
        if app not in seen:
            text = f"{app} is in none of the newest records.{did_you_mean(app, unnamed)}"
            yield Finding(FindingLevel.WARN, "app", text)


def _reading(topic: str, found: Survey, verdict: ReviewOutcome) -> list[Finding]:
    if not found.messages:
        return [
            Finding(FindingLevel.WARN, "topic", f"{topic} is empty, so its format is not yet known")
        ]
    lines = [
        Finding(FindingLevel.OK, "topic", f"{topic}: read its newest {found.messages} messages")
    ]
    if found.formats:
        lines.append(Finding(FindingLevel.NOTE, "format", _shares(found.formats, found.messages)))
    if found.example:
        example = found.example
        lines.append(Finding(FindingLevel.NOTE, "fields", _shares(found.fields, found.records)))
        lines.append(Finding(FindingLevel.NOTE, "input", (example.input or "")[:100]))
        lines.append(Finding(FindingLevel.NOTE, "output", example.output[:100]))
    for problem, count in found.unreadable.most_common(3):
        lines.append(
            Finding(FindingLevel.WARN, "unreadable", f"{count} would be dead letters: {problem}")
        )
    for reason, count in found.skips.most_common():
        what_to_do = SKIP_ADVICE.get(reason, "")
        lines.append(Finding(FindingLevel.WARN, "skipped", f"{count} {reason}. {what_to_do}"))
    if advice := found.calls.advice:
        lines.append(Finding(FindingLevel.WARN, "traces", advice))
    if found.spread_traces:
        text = (
            f"{found.spread_traces} traces are spread over partitions, which several replicas can't"
            " join. Run one replica, or set partition_traces_by_id in the Collector's exporter."
        )
        lines.append(Finding(FindingLevel.WARN, "traces", text))
    lines += [
        Finding(FindingLevel.WARN, "timestamps", text) for text in skewed_apps(found.behind)[:3]
    ]
    lines += [Finding(FindingLevel.DOUBT, "reading", warning) for warning in verdict.warnings]
    if verdict.error:
        lines.append(Finding(FindingLevel.FAIL, "reading", verdict.error))
    return [*lines, _scorable(found, is_doubted=bool(verdict.warnings))]


def _scorable(found: Survey, *, is_doubted: bool) -> Finding:
    text = f"the rubric can score {found.scorable} of {found.records} records"
    if found.scorable and is_doubted:
        return Finding(FindingLevel.WARN, "scorable", f"{text}, but they may be misread")
    if found.scorable and found.unreadable:
        return Finding(FindingLevel.WARN, "scorable", f"{text}, but other messages can't be read")
    share = found.scorable / found.records if found.records else 0
    return Finding(
        FindingLevel.OK if found.scorable else FindingLevel.FAIL,
        "scorable",
        f"{text} ({share:.0%})",
    )


def _cost(found: Survey, config: Config) -> Finding:
    if found.messages_a_day is None:
        price = (
            f" A thousand records cost ${found.cost_usd / found.judged * 1000:.2f}."
            if found.cost_usd
            else ""
        )
        why = "the last 24 hours hold under ten minutes of traffic"
        return Finding(
            FindingLevel.NOTE, "cost", f"too little to project a day from: {why}.{price}"
        )
    calls = found.messages_a_day * found.judged / found.messages
    if found.cost_usd is None:
        unknown = "Set judge.price to see the cost."
        return Finding(
            FindingLevel.WARN, "cost", f"about {calls:,.0f} judged records a day. {unknown}"
        )
    each = found.cost_usd / found.judged
    budget = config.budget.daily_usd
    text = (
        f"about ${calls * each:,.2f} a day: {calls:,.0f} records at ${each * 1000:.2f} a thousand"
    )
    if look := config.sampling.closer_look:
        drawn = sum(found.chances.values())
        outputs = found.outputs.total()
        more = min(look.max_extra, look.rate * outputs / drawn - 1) if drawn else 0
        if more > 0:
            text += f", and at most ${calls * each * more:,.2f} for a closer look"
    if budget and calls * each > budget:
        return Finding(
            FindingLevel.WARN, "cost", f"{text}. That is over the budget; lower sampling.rate."
        )
    return Finding(FindingLevel.OK, "cost", text)


def _time_to_catch(found: Survey, config: Config) -> Finding | None:
    """Say what the sample buys, for the busiest app."""
    if not config.alerts.drift.enabled:
        text = "sampling.closer_look does nothing while alerts.drift.enabled is false"
        return Finding(FindingLevel.WARN, "drift", text) if config.sampling.closer_look else None
    if not (found.messages_a_day and found.outputs):
        return None
    [(app, outputs)] = found.outputs.most_common(1)
    outputs_a_day = found.messages_a_day * outputs / found.messages
    rate = found.chances[app] / outputs
    text = f"a rise from {BEFORE:.0%} to {AFTER:.0%}"
    if len(found.outputs) > 1:
        text += f" in {one_line(app, 60)}"
    fixed = seconds_to_catch(outputs_a_day, rate, config.alerts.drift, None)
    if fixed is None:
        return Finding(
            FindingLevel.WARN, "drift", f"{text} would be missed. Lower alerts.drift.min_change."
        )
    text += " would be caught in about"
    closer = None
    if config.sampling.closer_look:
        closer = seconds_to_catch(outputs_a_day, rate, config.alerts.drift, config.look_limits)
    if closer and _roughly(closer) != _roughly(fixed) and closer < fixed:
        text += f" {_roughly(closer)}, against {_roughly(fixed)} with no closer look"
        return Finding(FindingLevel.OK, "drift", text)
    return Finding(FindingLevel.OK, "drift", f"{text} {_roughly(fixed)}")


def _roughly(seconds: float) -> str:
    units = (("day", DAY_SECONDS), ("hour", HOUR_SECONDS), ("minute", 60), ("second", 1))
    name, size = next((unit for unit in units if seconds >= 1.5 * unit[1]), units[-1])
    return f"{max(2, round(seconds / size)):,} {name}s"


async def _check_receivers(config: Config, send: bool) -> AsyncIterator[Finding]:
    if not config.alerts.receivers:
        level = FindingLevel.FAIL if send else FindingLevel.WARN
        yield Finding(
            level,
            "alerts",
            "nobody will be told of an alert. Add a receiver, such as Slack, under"
            " alerts.receivers.",
        )
    elif finding := _unheard_own_alerts(config.alerts.receivers):
        yield finding
    for receiver in config.alerts.receivers:
        if receiver.doubt:
            yield Finding(FindingLevel.WARN, "alerts", f"{receiver.name}: {receiver.doubt}")
        if not send:
            yield Finding(
                FindingLevel.NOTE, "alerts", f"{receiver.name}: try it with --send-test-alert"
            )
            continue
        async with Courier(receiver) as courier:
            problem = await courier.send_test()
        outcome = problem or "took a test alert"
        yield Finding(
            FindingLevel.FAIL if problem else FindingLevel.OK,
            "alerts",
            f"{receiver.name}: {outcome}",
        )


def _unheard_own_alerts(receivers: list[Receiver]) -> Finding | None:
    unheard = {
        kind: severity
        for kind, severity in _OWN_ALERTS.items()
        if not any(receiver.takes(WORKER, kind, severity) for receiver in receivers)
    }
    if not unheard:
        return None
    level = FindingLevel.WARN if "critical" in unheard.values() else FindingLevel.NOTE
    text = (
        f"no receiver gets these alerts about the worker itself: {', '.join(unheard)}."
        f" Add `{WORKER}` to a receiver's apps, or widen its kinds and severities."
    )
    return Finding(level, "alerts", text)


def _shares(counts: Counter[str], total: int) -> str:
    return ", ".join(
        name if count == total else f"{name} {count / total:.0%}" for name, count in counts.items()
    )
