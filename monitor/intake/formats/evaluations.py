"""Reads the result files of evaluation tools: DeepEval's test runs and promptfoo's output."""

from monitor.intake.formats.parsed import ParsedLog, Read
from monitor.intake.values import Fields, as_list, as_object, dig, first


def deepeval(fields: Fields, read: Read) -> ParsedLog | None:
    run = as_object(fields.get("testRunData")) or fields
    cases = [*as_list(run.get("testCases")), *as_list(run.get("conversationalTestCases"))]
    found = read([_deepeval_case(as_object(case)) for case in cases]) if cases else None
    return found and ParsedLog("DeepEval", found.items)


def _deepeval_case(case: Fields) -> Fields:
    """Drop a case's verdicts, whose `error` is about a metric and not about the model call."""
    kept = {name: value for name, value in case.items() if name not in ("metricsData", "trace")}
    return kept | {"metadata": first(case, "additionalMetadata", "metadata")}


def promptfoo(fields: Fields, read: Read) -> ParsedLog | None:
    listed = fields.get("results")
    rows = listed.get("results") if isinstance(listed, dict) else listed or [fields]
    if not (isinstance(rows, list) and rows and all(map(_is_promptfoo_row, rows))):
        return None
    found = read([_promptfoo_case(row) for row in rows])
    return found and ParsedLog("promptfoo", found.items)


def _is_promptfoo_row(row: object) -> bool:
    if not isinstance(row, dict) or not row.keys() >= {"provider", "vars"}:
        return False
    return isinstance(row.get("prompt"), dict) and "raw" in row["prompt"]


def _promptfoo_case(row: Fields) -> Fields:
    """Flatten a row. Its `error` may be a failed assertion, so it counts only with no output."""
    output = dig(row, "response", "output")
    return {
        "id": row.get("id"),
        "request": row["prompt"]["raw"],  # Either text, or a chat as JSON.
        "output": output,
        "error": row.get("error") or dig(row, "response", "error") if output is None else None,
        "model": dig(row, "provider", "id") or row["provider"],
        "context": dig(row, "vars", "context"),
    }
