"""Defines the Call that every log of a model's reply is read into, and the parts it is made of."""

from dataclasses import dataclass, field, replace
from typing import Any

from monitor.common.prices import listed_price
from monitor.errors import RecordError, Skipped
from monitor.intake.skips import SKIP_ADVICE, SkipReason, skipped
from monitor.intake.values import Fields
from monitor.messages import ToolCall, Turn

_NOTHING: tuple[object, ...] = (None, "", [], {})
_LONGEST_MODEL = 200


@dataclass(slots=True)
class Prompt:
    """Holds what a model was asked."""

    input: str | None = None
    """The words of the last user turn."""
    messages: list[Turn] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    model: str | None = None
    """The model that a request's body asks for. The next two fields also come from that body."""
    user_id: str | None = None
    metadata: Fields = field(default_factory=dict)
    origin: str | None = field(default=None, compare=False)
    """The path in the log that the input was read from."""

    def without_labels(self) -> "Prompt":
        return Prompt(self.input, self.messages, self.context)


@dataclass(slots=True)
class Reply:
    """Holds what a model said."""

    output: str
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_turns: list[Turn] = field(default_factory=list)
    """Calls and results that follow the prompt, as those of a provider's own tools do."""
    logged_output: str | None = None
    """The text that the output was taken from, where that holds more."""
    is_message: bool = False
    """It was logged as a provider's message, and not as bare text."""

    @property
    def is_empty(self) -> bool:
        return not (self.output or self.tool_calls)

    def taken_from(self, logged: str) -> "Reply":
        """Keep the text that the reply was taken from, unless the reply is all of it."""
        if self.output == logged:
            return self
        return replace(self, logged_output=logged)


@dataclass
class Labels:
    """Holds what a log says about a call, beside its texts. Each is named as in a Record."""

    id: str | None = None
    app: str | None = None
    timestamp: Any = None
    """As it was logged."""
    model: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    span_name: str | None = None
    reference: str | list[str] | None = None
    retrieved_memory_ids: list[str] | None = None
    tags: dict[str, str] = field(default_factory=dict)

    def known(self) -> Fields:
        """Return the labels that hold something, by name."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and value not in _NOTHING
        }


@dataclass(frozen=True, slots=True)
class LoggedUsage:
    """Holds what the product spent on a reply. A figure is None where the log doesn't give it."""

    latency_seconds: float | None = None
    input_tokens: int | None = None
    """With the tokens from and into the provider's cache, which the last two fields count."""
    output_tokens: int | None = None
    cost_usd: float | None = None
    steps: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None

    def known(self) -> Fields:
        """Return the figures that are there, by name."""
        figures = ((name, getattr(self, name)) for name in self.__slots__)
        return {name: figure for name, figure in figures if figure is not None}

    def filled_from(self, other: "LoggedUsage") -> "LoggedUsage":
        """Take from another the figures that this one lacks."""
        if self is NO_USAGE or other is NO_USAGE:
            return other if self is NO_USAGE else self
        return LoggedUsage(**other.known() | self.known())

    def priced(self, model: str | None) -> "LoggedUsage":
        """Add the cost at the model's list price, unless there is a cost or a count is missing."""
        if self.cost_usd is not None or self.input_tokens is None or self.output_tokens is None:
            return self
        price = listed_price(model) if model and len(model) <= _LONGEST_MODEL else None
        if price is None:
            return self
        cached = min(self.cached_tokens or 0, self.input_tokens)
        stored = min(self.cache_write_tokens or 0, self.input_tokens - cached)
        cost = price.cost(self.input_tokens, self.output_tokens, cached, stored)
        return replace(self, cost_usd=cost)


NO_USAGE = LoggedUsage()


@dataclass(slots=True)
class Call:
    """Holds one reply, with what is known so far of its prompt and its labels."""

    reply: Reply
    prompt: Prompt = field(default_factory=Prompt)
    labels: Labels = field(default_factory=Labels)
    logged: Any = None
    """The value that it came from, which the config's mapping is applied to."""
    usage: LoggedUsage = NO_USAGE
    origins: dict[str, str] = field(default_factory=dict)
    """The path in the log that each of the Record's fields was read from, where one is known."""
    is_mapped: bool = False
    """The config's mapping found its texts."""

    def record_fields(self) -> Fields:
        """Return the fields of its Record, with the timestamp as it was logged."""
        return {
            "input": self.prompt.input,
            "messages": self.prompt.messages,
            "context": self.prompt.context,
            "output": self.reply.output,
            "tool_calls": self.reply.tool_calls,
            "logged_output": self.reply.logged_output,
            "latency_seconds": self.usage.latency_seconds,
            "input_tokens": self.usage.input_tokens,
            "output_tokens": self.usage.output_tokens,
            "cost_usd": self.usage.cost_usd,
            "steps": self.usage.steps,
            **self.labels.known(),
        }


class FailedCall(Skipped):
    """A model call that gave no reply. It is not judged, but counts for its app and model."""

    def __init__(self) -> None:
        super().__init__(SkipReason.FAILED_CALL.value, SKIP_ADVICE[SkipReason.FAILED_CALL])
        self.call = Call(Reply(""))


Item = Call | RecordError
"""One thing that a log holds: a call, a skip, a user's feedback or an error."""


def said(output: str) -> Call:
    """Make a call of which only the reply's text is known."""
    return Call(Reply(output))


def skip(reason: SkipReason) -> list[Item]:
    return [FailedCall() if reason is SkipReason.FAILED_CALL else skipped(reason)]


def calls_among(items: list[Item]) -> list[Call]:
    return [item for item in items if isinstance(item, Call)]


def failed_among(items: list[Item]) -> list[Call]:
    return [item.call for item in items if isinstance(item, FailedCall)]


def attempts_among(items: list[Item]) -> list[Call]:
    """List the calls, and then those that failed."""
    return calls_among(items) + failed_among(items)


def leading_call(items: list[Item] | None) -> Call | None:
    """Return the first item, if it is a call."""
    if items and isinstance(items[0], Call):
        return items[0]
    return None


def add_labels(items: list[Item], labels: Labels, *, overrule: bool = False) -> list[Item]:
    """Give each call the labels that it lacks, or with `overrule` all. A shared id is numbered."""
    known = labels.known()
    tags = known.pop("tags", None)
    for index, call in enumerate(attempts_among(items)):
        own = call.labels
        if index and labels.id:
            known["id"] = f"{labels.id}:{index}"
        for name, value in known.items():
            if overrule or getattr(own, name) is None:
                setattr(own, name, value)
        if tags:
            own.tags = own.tags | tags if overrule else tags | own.tags
    return items


def add_prompt(items: list[Item], prompt: Prompt) -> list[Item]:
    """Give each call the parts of a prompt that it lacks."""
    for call in attempts_among(items):
        own = call.prompt
        if prompt.origin and not own.input:
            call.origins["input"] = prompt.origin
        own.input = own.input or prompt.input or None
        own.messages = own.messages or prompt.messages
        own.context = own.context or prompt.context
        call.labels.model = call.labels.model or prompt.model
        call.labels.user_id = call.labels.user_id or prompt.user_id
    return items


def add_usage(items: list[Item], usage: LoggedUsage, *, overrule: bool = False) -> list[Item]:
    """Give the replies to one request the figures that they lack, or with `overrule` all.

    The tokens and the cost go to the first reply alone, so that they are counted once.
    """
    for index, call in enumerate(calls_among(items)):
        share = LoggedUsage(usage.latency_seconds) if index else usage
        call.usage = share.filled_from(call.usage) if overrule else call.usage.filled_from(share)
    return items


def add_origins(items: list[Item], origins: dict[str, str]) -> list[Item]:
    """Note the paths that fields were read from, unless a call knows its own."""
    for call in calls_among(items):
        call.origins = origins | call.origins
    return items


def found_under(path: str, items: list[Item]) -> list[Item]:
    """Note that the calls were read from the value at this path."""
    for call in calls_among(items):
        call.origins = {name: f"{path}.{inner}" for name, inner in call.origins.items()}
    return add_origins(items, {"output": path})


def respell_origins(items: list[Item], spellings: dict[str, str]) -> None:
    """Replace the first name of each path that a field came from."""
    for call in calls_among(items):
        for part, path in call.origins.items():
            name, dot, rest = (path, "", "") if path in spellings else path.partition(".")
            call.origins[part] = spellings.get(name, name) + dot + rest


def add_source(items: list[Item], logged: Any) -> list[Item]:
    """Note the logged value that each call came from, unless one closer to it is known."""
    for call in attempts_among(items):
        if call.logged is None:
            call.logged = logged
    return items
