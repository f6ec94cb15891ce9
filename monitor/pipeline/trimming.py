"""Cuts a Result down to its verdict and a little of each text, for a broker that refuses it."""

from monitor.messages import USAGE_FIELDS, CheckResult, Record, Result, StepError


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
        **record.model_dump(include=set(USAGE_FIELDS)),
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
