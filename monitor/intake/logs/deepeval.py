"""Reads DeepEval's test runs."""

from monitor.intake.parsed import ParsedLog, Read
from monitor.intake.values import Fields, as_list, as_object, first


def read(fields: Fields, read_inner: Read) -> ParsedLog | None:
    run = as_object(fields.get("testRunData")) or fields
    cases = [*as_list(run.get("testCases")), *as_list(run.get("conversationalTestCases"))]
    found = read_inner([_flat_case(as_object(case)) for case in cases]) if cases else None
    return found and ParsedLog("DeepEval", found.items)


def _flat_case(case: Fields) -> Fields:
    """Drop a case's verdicts, whose `error` is about a metric and not about the model call."""
    kept = {name: value for name, value in case.items() if name not in ("metricsData", "trace")}
    return kept | {
        "metadata": first(case, "additionalMetadata", "metadata"),
        "latency_seconds": case.get("completionTime"),
    }
