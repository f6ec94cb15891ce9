"""Reads records with the usual field names, transcripts, and requests beside their responses."""

from itertools import takewhile
from typing import Any

from monitor.intake.calls import (
    Call,
    Item,
    Labels,
    LoggedUsage,
    Prompt,
    Reply,
    add_labels,
    add_origins,
    add_prompt,
    add_source,
    add_usage,
    calls_among,
    leading_call,
    respell_origins,
    said,
    skip,
)
from monitor.intake.fields import texts
from monitor.intake.fields.choice import ChosenTexts, choose_texts
from monitor.intake.fields.details import DETAIL_NAMES, Details, details_of
from monitor.intake.fields.names import CONVERSATIONS, INPUT_NAMES, INPUTS, OUTPUTS
from monitor.intake.parsed import ParsedLog, Read, ambiguous
from monitor.intake.providers.failures import has_error_status, has_failed
from monitor.intake.providers.messages import read_message
from monitor.intake.providers.replies import read_body
from monitor.intake.providers.requests import conversation
from monitor.intake.providers.turns import has_unknown_replier, place_after_last, read_turns
from monitor.intake.skips import SkipReason
from monitor.intake.values import (
    Fields,
    by_plain_name,
    first,
    plain_name,
    plain_names,
    spellings_of,
    text,
    unpacked_list,
)
from monitor.messages import Turn

SYSTEM_PROMPTS = plain_names("system system_prompt system_message system_instruction")
HISTORIES = plain_names("history chat_history")
_REQUEST_SETTINGS = frozenset(
    plain_names("model max_tokens max_completion_tokens temperature stream contents input request")
)
_ASKED = INPUT_NAMES.union(CONVERSATIONS)
_DETAILS = frozenset({"metadata", "tags"}).union(*DETAIL_NAMES.values())


def read(fields: Fields, _: Read) -> ParsedLog | None:
    named = by_plain_name(fields)
    spellings = dict(zip(named, fields, strict=False))
    if len(named) < len(fields):
        _refuse_twins(fields)
        spellings = spellings_of(fields)
    found = read_named(named, read_body(fields))
    if found is None:
        return None
    respell_origins(found.items, spellings)
    return ParsedLog(found.format, add_source(found.items, fields))


def read_named(named: Fields, items: list[Item] | None = None) -> ParsedLog | None:
    """Parse fields keyed by plain names. `items` are their replies, if they are a response body."""
    if items is None and "input" in named and "output" in named:
        _refuse_second_pair(named)
        # A task with no material of its own is all in its instruction.
        name = "instruction" if named.get("instruction") and not named["input"] else "input"
        asked = texts.find_input({name: named[name]})
        return exchange(named, asked, texts.find_output({"output": named["output"]}))
    chosen = choose_texts(named) if items is None else ChosenTexts(dict(named))
    named = chosen.named
    items = items or texts.find_output(named)
    if items is None or named.keys() & {"level", "levelname", "severity"}:
        named.pop("message", None)  # A logger's own line, or a shipper's whole log.
    found = exchange(named, texts.find_input(named), items)
    if found and chosen.full_prompt:
        add_prompt(found.items, Prompt(messages=[Turn(role="user", content=chosen.full_prompt)]))
    if found and chosen.logged_as:
        respell_origins(found.items, chosen.logged_as)
    return found


def exchange(named: Fields, asked: Prompt | None, items: list[Item] | None) -> ParsedLog | None:
    """Join an input and its replies with the conversation and details among the other fields."""
    head = leading_call(items)
    is_bare_text = head is not None and not head.reply.is_message
    listed = [name for name in CONVERSATIONS if name in named]
    logged = [unpacked_list(named[name]) for name in listed]
    prompt = asked or Prompt()
    turns = next(filter(None, map(read_turns, logged)), None) or prompt.messages
    if items is None:
        turns = _with_last_reply_whole(turns)
    has_input = asked or turns or not named.keys().isdisjoint(INPUTS)
    if not has_input and (not items or is_bare_text):
        if items or "response" not in named or not has_failed(named):
            return None
        return ParsedLog("request and response", failed_call(named))
    details = details_of(named, prompt.metadata)
    name = "flat" if is_bare_text else "request and response"
    is_transcript = items is None and bool(turns)
    if head and _shows_failure(named, head.reply):
        items = add_labels(skip(SkipReason.FAILED_CALL), Labels(model=head.labels.model))
    elif items is None:
        name = "transcript" if is_transcript else "flat"
        items = _without_output(named, turns, details)
    if items is None:
        return None
    if is_transcript or (turns and turns[-1].role == "assistant"):
        turns = _before_reply(turns, items[0], is_transcript=is_transcript)
    whole = _with_history(named, prompt.input, turns, logged)
    whole.context = whole.context or prompt.context
    whole.model = prompt.model
    whole.user_id = prompt.user_id
    whole.origin = prompt.origin or next(iter(listed), None)
    if listed and turns:
        add_origins(items, {"messages": listed[0]})
    if listed and is_transcript:
        add_origins(items, {"output": listed[0]})
    _add_details(items, details)
    return ParsedLog(name, add_prompt(items, whole))


def failed_call(named: Fields) -> list[Item]:
    """Make a failed call, with the labels that these fields give it."""
    return details_of(named).add_to(skip(SkipReason.FAILED_CALL))


def _without_output(named: Fields, turns: list[Turn], details: Details) -> list[Item] | None:
    """Explain a log with no output. Return None if an unknown field may hold the reply."""
    outputs = [named[name] for name in OUTPUTS if name in named]
    if has_failed(named):
        return skip(SkipReason.FAILED_CALL)
    if any(outputs) or (len(turns) > 1 and not any(t.content or t.tool_calls for t in turns)):
        return None
    if turns and turns[-1].role == "assistant" and "response" not in named:
        return [read_message(turns[-1].model_dump())]
    if details.tool_calls:
        return [said("")]
    if named.keys() & {"embedding", "embeddings"}:
        return skip(SkipReason.EMBEDDING)
    replied = _up_to_last_reply(turns)
    if replied and not outputs and _is_transcript(named):
        item = read_message(replied[-1].model_dump())
        results = list(takewhile(lambda turn: turn.role == "tool", turns[len(replied) :]))
        if results and isinstance(item, Call):
            made = Turn(role="assistant", tool_calls=replied[-1].tool_calls)
            item.reply.tool_turns = [made, *results]
        return [item]
    if not replied and has_unknown_replier(turns):
        return None
    if outputs or (turns and not _could_hold_reply(named, _ASKED)):
        return skip(SkipReason.NO_OUTPUT)
    return None


def _with_last_reply_whole(turns: list[Turn]) -> list[Turn]:
    """Join the bubbles in which a transcript's last reply was shown."""
    bubbles = list(takewhile(_is_plain_reply, reversed(turns)))[::-1]
    if len(bubbles) < 2 or len(bubbles) == len(turns):
        return turns
    whole = Turn(role="assistant", content="\n\n".join(turn.content for turn in bubbles))
    return [*turns[: -len(bubbles)], whole]


def _is_plain_reply(turn: Turn) -> bool:
    return turn.role == "assistant" and bool(turn.content) and not turn.tool_calls


def _up_to_last_reply(turns: list[Turn]) -> list[Turn]:
    """Cut what follows the last reply, such as the user's thanks. No reply leaves nothing."""
    return turns[: place_after_last("assistant", turns)]


def _is_transcript(named: Fields) -> bool:
    """Tell a whole conversation from a request, whose earlier replies have been judged already."""
    if named.keys() & {"traj", "trajectory", "transcript", "conversations", "turns"}:
        return True
    return not (named.keys() & _REQUEST_SETTINGS or _could_hold_reply(named, _ASKED | _DETAILS))


def _could_hold_reply(named: Fields, known: frozenset[str]) -> bool:
    others = (value for name, value in named.items() if name not in known)
    return any(isinstance(value, dict | list) or " " in text(value) for value in others)


def _with_history(
    named: Fields, question: str | None, turns: list[Turn], logged: list[Any]
) -> Prompt:
    system = first(named, *SYSTEM_PROMPTS)
    if system is None and question != named.get("instruction"):
        system = named.get("instruction")
    history = read_turns(first(named, *HISTORIES)) or []
    if not turns and question is not None and (system or history):
        turns = [*history, Turn(role="user", content=question)]
    has_system = any(turn.role == "system" for turn in turns)
    found = conversation(turns, None if has_system else system, logged)
    if question is not None:
        found.input = question
    return found


def _refuse_twins(fields: Fields) -> None:
    seen: dict[str, str] = {}
    for name, value in fields.items():
        twin = seen.setdefault(plain_name(name), name)
        if fields[twin] != value and plain_name(name) in INPUTS + OUTPUTS:
            raise ambiguous("text", [twin, name])


def _refuse_second_pair(named: Fields) -> None:
    """Raise if the log has two pairs of input and output. A lone gold `answer` is allowed."""
    own = ("", named["input"], named["output"])
    others = [name for name, value in named.items() if isinstance(value, str) and value not in own]
    inputs = [name for name in others if name in INPUTS]
    outputs = [name for name in others if name in OUTPUTS]
    if inputs and outputs:
        raise ambiguous("pair", ["input with output", f"{inputs[0]} with {outputs[0]}"])


def _shows_failure(named: Fields, reply: Reply) -> bool:
    return has_failed(named) if reply.is_empty else has_error_status(named)


def _before_reply(turns: list[Turn], item: Item, *, is_transcript: bool) -> list[Turn]:
    """Cut the reply itself from a conversation that holds it."""
    if not isinstance(item, Call):
        return turns
    if is_transcript:
        return _up_to_last_reply(turns)[:-1]
    return turns[:-1] if turns[-1].content == item.reply.output else turns


def _add_details(items: list[Item], details: Details) -> None:
    """Add a log's details. Its id, times, cost and tool calls outrank a response's own."""
    own = Labels(id=details.labels.id, timestamp=details.labels.timestamp)
    add_labels(items, own, overrule=True)
    usage = details.usage
    if usage.latency_seconds is not None or usage.cost_usd is not None:
        add_usage(items, LoggedUsage(usage.latency_seconds, cost_usd=usage.cost_usd), overrule=True)
    for call in calls_among(items):
        call.reply.tool_calls = details.tool_calls or call.reply.tool_calls
    details.add_to(items)
