"""Publishes results and dead letters, and counts them in the metrics."""

from collections.abc import Iterator, Sequence

from monitor.common import metrics
from monitor.common.concurrency import next_stage
from monitor.common.logging import log
from monitor.common.lru import LruCache
from monitor.errors import RecordError
from monitor.intake.limits import text_length
from monitor.kafka.bus import Bus, Payload
from monitor.kafka.reader import KafkaMessage, place_of
from monitor.messages import CheckResult, Record, Result, StepError
from monitor.pipeline.dead_letters import headers_for, original_headers

_LONGEST_TEXT = 4 << 20  # Few brokers take this much, and each try copies it several times.


class ResultPublisher:
    def __init__(self, bus: Bus, *, keep_bytes: bool, tags: Sequence[str] = ()) -> None:
        """Take the `tags` whose values get series of their own."""
        self._bus = bus
        self._tags = tags
        self._keep_bytes = keep_bytes
        self._counted: LruCache[int, bool] = LruCache(20_000)

    async def result(self, result: Result) -> int:
        """Publish a Result, and return its offset. One that is too large loses most of its text."""
        await next_stage()
        key = result.record.app.encode()

        def payloads() -> Iterator[Payload]:
            if text_length(result.record) <= _LONGEST_TEXT:
                yield result.__pydantic_serializer__.to_json(result), key, {}
            log.warning("a result is too large for the broker, so its text is cut", id=result.id)
            yield trimmed(result).model_dump_json().encode(), key, {}

        if result.record.unit == "conversation" and "conversations" in self._bus.extra_topics:
            offset = await self._bus.send_first_that_fits("conversations", payloads)
            _count_conversation(result)
            return offset
        offset = await self._bus.send_first_that_fits("results", payloads)
        if not self._counted.entries and result.origin == "live":
            log.info("the first result is published", topic=self._bus.settings.topic("results"))
        if not self._counted.get(hash(result.id)) or result.origin != "live":
            _count(result, self._tags)
        if result.origin == "live":
            self._counted.put(hash(result.id), True)
        return offset

    async def dead_letter(
        self,
        message: KafkaMessage,
        error: RecordError,
        indexes: list[int] | None = None,
        more_headers: dict[str, str] | None = None,
    ) -> None:
        headers = headers_for(message, error, indexes) | (more_headers or {})

        def payloads() -> Iterator[Payload]:
            if self._keep_bytes:
                yield message.value, message.key, headers | original_headers(message)
            yield b"", None, headers

        await self._bus.send_first_that_fits("dead-letters", payloads)
        log.warning("dead letter", source=place_of(message), reason=error.reason)
        metrics.dead_letters.labels(error.reason).inc()


def trimmed(result: Result, length: int = 300) -> Result:
    record = result.record
    brief = Record(
        id=record.id[:length],
        app=record.app,
        timestamp=record.timestamp,
        input=record.input and record.input[:length],
        output=record.output[:length],
        model=record.model and record.model[:length],
        session_id=record.session_id and record.session_id[:length],
        trace_id=record.trace_id and record.trace_id[:length],
        user_id=record.user_id and record.user_id[:length],
        span_id=record.span_id and record.span_id[:length],
        unit=record.unit,
        incomplete=record.incomplete,
        errors=[StepError(step=each.step[:80]) for each in record.errors[:20]],
        tags={name[:80]: value[:80] for name, value in list(record.tags.items())[:20]},
    )
    criteria = {
        name: each.model_copy(update={"reasoning": each.reasoning[:length]})
        for name, each in result.criteria.items()
    }
    return result.model_copy(
        update={
            "record": brief,
            "criteria": criteria,
            "checks": {name: CheckResult(passed=c.passed) for name, c in result.checks.items()},
            "opinions": [each.model_copy(update={"feedback_text": ""}) for each in result.opinions],
            "feedback_text": result.feedback_text[:length],
            "trimmed": True,
        }
    )


def _count_conversation(result: Result) -> None:
    if result.in_live_sample:
        app = metrics.app_label(result.record.app)
        metrics.conversation_results.labels(app, result.review_result).inc()
        for name, criterion in result.criteria.items():
            metrics.conversation_criterion_score.labels(app, name).observe(criterion.score)
        _count_left_out(result, app)


def _count_left_out(result: Result, app: str) -> None:
    for name, field in result.left_out.items():
        metrics.criteria_left_out.labels(app, name, field).inc()


def _count(result: Result, tags: Sequence[str]) -> None:
    if not result.in_live_sample or result.score is None:
        metrics.other_results.labels("forced" if result.origin == "live" else result.origin).inc()
        return
    app = metrics.app_label(result.record.app)
    rubric = result.rubric.name
    weight = 1 / (result.sampling.probability or 1)
    metrics.estimated_outputs.labels(app, result.review_result).inc(weight)
    if result.sampling.is_added:  # The rest have no weights, and raises come at bad times.
        metrics.other_results.labels("raised").inc()
        return
    model = metrics.model_label(result.record.model)
    metrics.results.labels(app, model, rubric, result.review_result).inc()
    metrics.score.labels(app, rubric).observe(result.score)
    for name, criterion in result.criteria.items():
        metrics.criterion_score.labels(app, name).observe(criterion.score)
    _count_left_out(result, app)
    if result.cause:  # One of the rubric's own few.
        metrics.failure_causes.labels(app, result.cause).inc()
    if result.theme:
        theme = metrics.theme_label(result.theme.name)
        metrics.theme_results.labels(app, theme, result.review_result).inc()
    for tag in tags:
        if tag in result.record.tags:
            value = metrics.tag_value_label(result.record.tags[tag])
            metrics.tag_results.labels(app, tag, value, result.review_result).inc()
