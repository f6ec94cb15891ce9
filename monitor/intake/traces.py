"""Notices what goes wrong under `unit: call` when records come from the spans of a trace."""

from cachetools import LRUCache

from monitor.messages import Record

_REMEMBERED = 10_000
_MANY_CALLS = 1.2  # For each trace, on average.


class CallsPerTrace:
    """Counts the model calls of each trace, to tell the user when `unit: run` would suit."""

    def __init__(self) -> None:
        self._seen: LRUCache[str, bool] = LRUCache(_REMEMBERED)
        self.calls = 0
        self.traces = 0

    def add(self, record: Record) -> None:
        if record.unit == "call" and record.span_id and record.trace_id:
            self.calls += 1
            if record.trace_id not in self._seen:
                self.traces += 1
            self._seen[record.trace_id] = True

    @property
    def advice(self) -> str | None:
        """Say which setting to change, or return None if most traces have one call."""
        if not self.traces or self.calls < _MANY_CALLS * self.traces:
            return None
        traces = "1 trace" if self.traces == 1 else f"{self.traces:,} traces"
        return (
            f"{self.calls:,} model calls belong to {traces}, and each call is judged, inner steps"
            " included. To judge only the answer that the user saw, set `intake.unit: run`."
        )


class RepeatedRecords:
    """Finds a reply that is logged twice: by two instrumentations, or by a call and its trace."""

    def __init__(self) -> None:
        self._seen: LRUCache[int, tuple[bool, int, str | None]] = LRUCache(_REMEMBERED)

    def is_repeat(self, record: Record) -> bool:
        is_trace = record.id == record.trace_id
        if record.unit != "call" or not (record.trace_id and (record.span_id or is_trace)):
            return False
        key = hash((record.trace_id, record.output, *(call.name for call in record.tool_calls)))
        earlier = self._seen.get(key)
        if earlier is None:
            self._seen[key] = (is_trace, hash(record.input), record.span_name)
            return False
        was_trace, asked, span_name = earlier
        if is_trace or was_trace:
            return is_trace != was_trace
        # Spans of one name are separate calls, such as several samples for one prompt.
        return asked == hash(record.input) and span_name != record.span_name
