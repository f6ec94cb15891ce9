"""Finds a record's fields by the JMESPath expressions under `intake.mapping`."""

from typing import Any

import jmespath
from jmespath.functions import Functions, signature

from monitor.common.patterns import compile_pattern
from monitor.errors import RecordError
from monitor.intake.calls import Call, add_source
from monitor.intake.fields import texts
from monitor.intake.fields.details import convert
from monitor.intake.logs import flat
from monitor.intake.parsed import ParsedLog
from monitor.intake.settings import DateOrder, MappingSettings
from monitor.intake.times import parse_timestamp
from monitor.intake.values import Fields, by_plain_name, text, unpacked
from monitor.messages import Record

_TEXTS = ("input", "output", "messages")


class _Functions(Functions):
    @signature({"types": []})
    def _func_from_json(self, value: Any) -> Any:
        return unpacked(value)


_OPTIONS = jmespath.Options(custom_functions=_Functions())


class Mapping:
    def __init__(self, settings: MappingSettings, date_order: DateOrder | None) -> None:
        self._date_order = date_order
        paths = settings.model_dump(exclude_none=True, exclude={"tags", "context_pattern"})
        self._paths = {name: jmespath.compile(path) for name, path in paths.items()}
        self._tags = {name: jmespath.compile(path) for name, path in settings.tags.items()}
        self._pattern: Any = settings.context_pattern and compile_pattern(settings.context_pattern)
        self.active = bool(self._paths or self._tags or self._pattern)

    def read(self, logged: Any) -> ParsedLog | None:
        """Parse a log, or return None if no path finds a text, since a topic may mix formats."""
        mapped = {name: _search(self._paths.get(name), logged) for name in _TEXTS}
        if all(value is None for value in mapped.values()):
            return None
        named = by_plain_name(logged) if isinstance(logged, dict) else {}
        for name, rivals in (("input", texts.INPUT_NAMES), ("output", texts.OUTPUT_NAMES)):
            if name in self._paths and (mapped[name] is not None or name == "output"):
                named = {key: value for key, value in named.items() if key not in rivals}
        named |= {name: value for name, value in mapped.items() if value is not None}
        if mapped["output"] is not None and "input" not in self._paths:
            named.setdefault("prompt", None)  # The log need not hold an input.
        found = flat.read_named(named)
        return found and ParsedLog("mapping", add_source(found.items, logged))

    def add_details(self, calls: list[Call], message: Any) -> None:
        """Fill in the other fields, trying each path on the log, the message, then the record."""
        seen: dict[str, int] = {}
        for call in calls:
            record = Record.model_validate(call.record_fields() | {"timestamp": None})
            sources = (call.logged, message, record.model_dump())
            for name, path in self._paths.items():
                value = None if name in _TEXTS else convert(name, _search(path, *sources))
                if value:
                    _set_field(call, name, value)
            identifier = call.labels.id
            if "id" in self._paths and identifier:
                count = seen.get(identifier, 0)
                seen[identifier] = count + 1
                call.labels.id = f"{identifier}:{count}" if count else identifier
            tags = {name: text(_search(path, *sources)) for name, path in self._tags.items()}
            call.labels.tags = record.tags | {name: tag for name, tag in tags.items() if tag}
            if self._pattern:
                call.prompt.context = self._passages(record) or call.prompt.context

    def details_in(self, logged: Any) -> Fields:
        """Find the other fields in one span, before most of it is dropped."""
        paths = {name: path for name, path in self._paths.items() if name not in _TEXTS}
        found = {name: _search(path, logged) for name, path in paths.items()}
        tags = {name: text(_search(path, logged)) for name, path in self._tags.items()}
        found["tags"] = {name: tag for name, tag in tags.items() if tag}
        return {name: value for name, value in found.items() if value}

    def add_run_details(self, run: Call, spans: list[Fields]) -> None:
        """Fill in a run's other fields from its spans' details, of which the first one wins."""
        self.add_details([run], None)
        for details in reversed(spans):
            for name, value in details.items():
                if name == "tags":
                    run.labels.tags |= value
                else:
                    _set_field(run, name, convert(name, value))
        run.labels.timestamp = parse_timestamp(run.labels.timestamp, self._date_order)

    def _passages(self, record: Record) -> list[str]:
        prompts = [turn.content for turn in record.messages if turn.role != "assistant"]
        found = (
            match.group(1 if match.re.groups else 0)
            for prompt in prompts or [record.input or ""]
            for match in self._pattern.finditer(prompt)
        )
        return [passage.strip() for passage in found if passage and passage.strip()]


def _search(path: Any, *sources: Any) -> Any:
    for source in sources if path else ():
        try:
            value = path.search(source, _OPTIONS)
        except jmespath.exceptions.JMESPathTypeError:
            continue  # As when join() is given a field that this log lacks.
        except ValueError:
            raise RecordError(
                "bad_mapping",
                f"{path.expression} under intake.mapping can't be run. Check its functions.",
            ) from None
        if value not in (None, []):
            return value
    return None


def _set_field(call: Call, name: str, value: Any) -> None:
    """Set the part of a call that becomes the Record's field of this name."""
    if name == "context":
        call.prompt.context = value
    elif name == "tool_calls":
        call.reply.tool_calls = value
    else:
        setattr(call.labels, name, value)
