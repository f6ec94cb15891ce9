"""Finds a record's fields by the JMESPath expressions under `intake.mapping`.

A mapping is final: in a log that it fits, a field that it names comes from its path alone.
"""

from dataclasses import replace
from typing import Any

from monitor.common.patterns import compile_pattern
from monitor.errors import RecordError
from monitor.intake.calls import (
    Call,
    Prompt,
    Reply,
    add_source,
    calls_among,
    leading_call,
    respell_origins,
    skip,
)
from monitor.intake.fields import texts
from monitor.intake.fields.details import convert
from monitor.intake.fields.names import (
    CONVERSATIONS,
    INPUT_NAMES,
    OUTPUT_NAMES,
    REPLIES,
    REQUESTS,
    Holds,
    holds,
)
from monitor.intake.logs import flat
from monitor.intake.parsed import ParsedLog, fields_of
from monitor.intake.paths import FieldPath
from monitor.intake.providers.failures import has_failed
from monitor.intake.providers.requests import read_request
from monitor.intake.providers.usage import usage_in
from monitor.intake.settings import DateOrder, MappingSettings
from monitor.intake.skips import SkipReason, skipped
from monitor.intake.times import parse_timestamp
from monitor.intake.values import (
    Fields,
    as_list,
    by_plain_name,
    plain_name,
    spellings_of,
    text,
    unpacked,
)
from monitor.messages import USAGE_FIELDS, Record

_TEXTS = ("input", "output", "messages")
_RIVALS = {
    "input": INPUT_NAMES,
    "output": OUTPUT_NAMES,
    "messages": frozenset(CONVERSATIONS + flat.SYSTEM_PROMPTS + flat.HISTORIES),
}
_RIVAL_OF: dict[Holds | None, str] = {
    **dict.fromkeys((*REQUESTS, Holds.REQUEST_AT_A_PINCH), "input"),
    **dict.fromkeys(REPLIES, "output"),
}
_FIELD_OF = {"latency_ms": "latency_seconds"}


class FieldMapping:
    def __init__(self, settings: MappingSettings, date_order: DateOrder | None) -> None:
        self._date_order = date_order
        written = settings.model_dump(exclude_none=True, exclude={"tags", "context_pattern"})
        paths = {key: FieldPath(expression) for key, expression in written.items()}
        self._tags = {name: FieldPath(expression) for name, expression in settings.tags.items()}
        self._by_key = paths | {f"tags.{name}": path for name, path in self._tags.items()}
        self._records = paths.pop("records", None)
        self._where = paths.pop("where", None)
        self._texts = {key: paths.pop(key) for key in _TEXTS if key in paths}
        self._details = paths
        self._pattern: Any = settings.context_pattern and compile_pattern(settings.context_pattern)
        self._pattern_has_matched = False
        self.active = bool(self._by_key or self._pattern)
        self.names_output = "output" in self._texts
        self.filters = self._where is not None

    def unmatched(self) -> dict[str, str]:
        """Return the paths that have matched nothing so far, by their keys."""
        paths = {key: one.expression for key, one in self._by_key.items() if not one.has_matched}
        if self._pattern and not self._pattern_has_matched:
            paths["context_pattern"] = self._pattern.pattern
        return paths

    def records_in(self, message: Any) -> list[Any] | None:
        """Return the logs that `records` finds in a message."""
        found = self._records.search(message) if self._records else None
        return None if found is None else as_list(unpacked(found))

    def keeps(self, logged: Any, message: Any = None) -> bool:
        """Say whether a log meets `where`."""
        return self._where is None or self._where.holds(logged, message)

    def read(self, logged: Any, around: Any = None) -> ParsedLog | None:
        """Parse a log, or return None if the paths don't fit it, since a topic may mix formats.

        `around` is the message that `records` found it in, which may hold the input.
        """
        mapped = {key: path.search(logged) for key, path in self._texts.items()}
        if mapped.get("output") is None and self._lacks_its_output(logged, mapped):
            if not has_failed(logged):
                return ParsedLog("mapping", skip(SkipReason.NO_OUTPUT))
            return ParsedLog("mapping", add_source(flat.failed_call(by_plain_name(logged)), logged))
        if all(value is None for value in mapped.values()):
            return None
        for key in mapped.keys() - {"output"}:
            if mapped[key] is None and around is not None:
                mapped[key] = self._texts[key].search(around)
        found = flat.read_named(self._named(logged, mapped))
        if found is None:
            return None
        if isinstance(logged, dict):
            respell_origins(found.items, spellings_of(logged))
        for call in calls_among(found.items):
            call.is_mapped = True
            call.origins |= {key: path.expression for key, path in self._texts.items()}
            if "input" in mapped and mapped["input"] is None and "messages" not in mapped:
                call.prompt.input = None
        return ParsedLog("mapping", add_source(found.items, logged))

    def _lacks_its_output(self, logged: Any, mapped: Fields) -> bool:
        """Detect a null where the output should be. Raise if only the end of its path is wrong."""
        path = self._texts.get("output")
        if not (path and path.names and isinstance(logged, dict) and path.names[0] in logged):
            return False
        if path.is_one_name:
            return True
        if mapped.get("input") is None:
            return False
        if logged[path.names[0]] is None or has_failed(logged):
            return True
        raise RecordError(
            "unrecognised",
            f"The path {path.expression} under intake.mapping found no output."
            f" {fields_of(logged)} Correct the path, or leave such logs out with `where`.",
        )

    def _named(self, logged: Any, mapped: Fields) -> Fields:
        """Put the mapped texts in place of each field that could be taken for one of them."""
        named = by_plain_name(logged) if isinstance(logged, dict) else {}
        taken = {name for key in mapped for name in _RIVALS[key]}
        taken |= {name for name in named if _RIVAL_OF.get(holds(name)) in mapped}
        taken |= {plain_name(path.names[0]) for path in self._texts.values() if path.is_one_name}
        if isinstance(mapped.get("input"), list | dict):
            taken |= set(CONVERSATIONS)
        named = {name: value for name, value in named.items() if name not in taken}
        named |= {key: value for key, value in mapped.items() if value is not None}
        if mapped.get("output") is not None:
            named.setdefault("prompt", None)  # The log need not hold an input.
        return named

    def add_details(self, calls: list[Call], message: Any) -> None:
        """Fill in the other fields, trying each path on the log, the message, then the record."""
        seen: dict[str, int] = {}
        for call in calls:
            record = Record.model_validate(call.record_fields() | {"timestamp": None})
            sources = (call.logged, message, record.model_dump())
            for key, path in self._details.items():
                value = path.search(*sources)
                if value not in (None, "") or call.is_mapped:
                    self._set_field(call, key, value)
            identifier = call.labels.id
            if "id" in self._details and identifier:
                count = seen.get(identifier, 0)
                seen[identifier] = count + 1
                call.labels.id = f"{identifier}:{count}" if count else identifier
            tags = {name: text(path.search(*sources)) for name, path in self._tags.items()}
            kept = record.tags.keys() - tags.keys() if call.is_mapped else record.tags.keys()
            call.labels.tags = {name: tag for name, tag in record.tags.items() if name in kept}
            call.labels.tags |= {name: tag for name, tag in tags.items() if tag}
            if self._pattern:
                self._cut_passages(call, record)

    def details_in(self, logged: Any) -> Fields:
        """Find the mapped fields in one span, before most of it is dropped."""
        is_kept = self.keeps(logged)
        paths = self._details | self._texts if is_kept else self._details
        found = {key: path.search(logged) for key, path in paths.items()}
        tags = {name: text(path.search(logged)) for name, path in self._tags.items()}
        found["tags"] = {name: tag for name, tag in tags.items() if tag} or None
        found["where"] = True if self.filters and is_kept else None
        return {key: value for key, value in found.items() if value is not None}

    def reply_in(self, details: Fields) -> Reply | None:
        """Read the reply among what `details_in` found in a span."""
        call = leading_call(texts.read_output(details.get("output")))
        return call.reply if call else None

    def prompt_in(self, details: Fields) -> Prompt | None:
        """Read the request among what `details_in` found in a span."""
        asked = texts.read_input(details.get("input"))
        history = read_request(details.get("messages"))
        if asked and history:
            asked.messages = history.messages
        return asked or history

    def texts_in(self, logged: Any) -> tuple[Prompt | None, Reply | None]:
        details = self.details_in(logged)
        return self.prompt_in(details), self.reply_in(details)

    def add_run_details(self, run: Call, spans: list[Fields]) -> None:
        """Fill in a run's other fields from its spans' details, of which the first one wins."""
        if self.filters and not any("where" in details for details in spans):
            raise skipped(SkipReason.FILTERED_OUT)
        self.add_details([run], None)
        for details in reversed(spans):
            run.labels.tags |= details.get("tags", {})
            for key in self._details:
                if details.get(key, "") != "":
                    self._set_field(run, key, details[key])
        run.usage = run.usage.priced(run.labels.model) if self._counts_tokens else run.usage
        run.labels.timestamp = parse_timestamp(run.labels.timestamp, self._date_order)

    @property
    def _counts_tokens(self) -> bool:
        return "input_tokens" in self._details and "cost_usd" not in self._details

    def _cut_passages(self, call: Call, record: Record) -> None:
        prompts = [turn.content for turn in record.messages if turn.role != "assistant"]
        found = (
            match.group(1 if match.re.groups else 0)
            for prompt in prompts or [record.input or ""]
            for match in self._pattern.finditer(prompt)
        )
        passages = [passage.strip() for passage in found if passage and passage.strip()]
        if passages:
            self._pattern_has_matched = True
            call.prompt.context = passages
            call.origins["context"] = "context_pattern"

    def _set_field(self, call: Call, key: str, logged: Any) -> None:
        """Set the part of a call that becomes the Record's field for this key."""
        name = _FIELD_OF.get(key, key)
        call.origins[name] = self._details[key].expression
        if name in USAGE_FIELDS:
            figure = getattr(usage_in({key: logged}), name)
            call.usage = replace(call.usage, **{name: figure})
        elif name == "context":
            call.prompt.context = convert(name, logged) or []
        elif name == "tool_calls":
            call.reply.tool_calls = convert(name, logged) or []
        else:
            setattr(call.labels, name, convert(name, logged))
