"""Reads promptfoo's output."""

from monitor.intake.parsed import ParsedLog, Read
from monitor.intake.values import Fields, dig


def read(fields: Fields, read_inner: Read) -> ParsedLog | None:
    listed = fields.get("results")
    rows = listed.get("results") if isinstance(listed, dict) else listed or [fields]
    if not (isinstance(rows, list) and rows and all(map(_is_row, rows))):
        return None
    found = read_inner([_flat_case(row) for row in rows])
    return found and ParsedLog("promptfoo", found.items)


def _is_row(row: object) -> bool:
    if not isinstance(row, dict) or not row.keys() >= {"provider", "vars"}:
        return False
    return isinstance(row.get("prompt"), dict) and "raw" in row["prompt"]


def _flat_case(row: Fields) -> Fields:
    """Flatten a row. Its `error` may be a failed assertion, so it counts only with no output."""
    output = dig(row, "response", "output")
    return {
        "id": row.get("id"),
        "request": row["prompt"]["raw"],  # Either text, or a chat as JSON.
        "output": output,
        "error": row.get("error") or dig(row, "response", "error") if output is None else None,
        "model": dig(row, "provider", "id") or row["provider"],
        "context": dig(row, "vars", "context"),
        "latency_ms": row.get("latencyMs"),
        "usage": dig(row, "response", "tokenUsage"),
        "cost_usd": row.get("cost") or None,
    }
