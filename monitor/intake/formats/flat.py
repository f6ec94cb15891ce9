"""Reads records with the usual field names, transcripts, and requests beside their responses."""

from itertools import takewhile
from typing import Any

from monitor.intake.formats import texts
from monitor.intake.formats.details import DETAIL_NAMES, details_of
from monitor.intake.formats.parsed import (
    Item,
    ParsedLog,
    PartialRecord,
    Read,
    ambiguous,
    filled,
    skip,
)
from monitor.intake.formats.providers import (
    conversation,
    has_error_status,
    has_failed,
    read_body,
    reply,
)
from monitor.intake.formats.turns import read_turns
from monitor.intake.values import Fields, by_plain_name, first, plain_name, plain_names, text
from monitor.messages import Turn

_REQUEST_SETTINGS = frozenset(
    plain_names("model max_tokens max_completion_tokens temperature stream contents input request")
)
_ASKED = texts.INPUT_NAMES.union(texts.CONVERSATIONS)
_DETAILS = frozenset({"metadata", "tags"}).union(*DETAIL_NAMES.values())


def read(fields: Fields, _: Read) -> ParsedLog | None:
    named = by_plain_name(fields)
    if len(named) < len(fields):
        _refuse_twins(fields)
    found = read_named(named, read_body(fields))
    return found and ParsedLog(found.format, filled(found.items, logged=fields))


def read_named(named: Fields, items: list[Item] | None = None) -> ParsedLog | None:
    """Parse fields keyed by plain names. `items` are their replies, if they are a response body."""
    if items is None and "input" in named and "output" in named:
        _refuse_second_pair(named)
        return exchange(named, texts.read_input(named["input"]), texts.read_output(named["output"]))
    items = items or texts.find_output(named)
    if items is None or named.keys() & {"level", "levelname", "severity"}:
        named.pop("message", None)  # A logger's own line, or a shipper's whole log.
    return exchange(named, texts.find_input(named), items)


def exchange(
    named: Fields, asked: PartialRecord | None, items: list[Item] | None
) -> ParsedLog | None:
    """Join an input and its replies with the conversation and details among the other fields."""
    head = items[0] if items else None
    is_bare_text = isinstance(head, dict) and "tool_calls" not in head
    logged = [named[name] for name in texts.CONVERSATIONS if name in named]
    asked = dict(asked or {})
    turns = next(filter(None, map(read_turns, logged)), None) or asked.get("messages") or []
    has_input = asked or turns or not named.keys().isdisjoint(texts.INPUTS)
    if not has_input and (head is None or is_bare_text):
        failed = head is None and "response" in named and has_failed(named)
        return ParsedLog("request and response", skip("failed_call")) if failed else None
    details = details_of(named, asked.pop("metadata", None))
    name = "flat" if is_bare_text else "request and response"
    has_reply = isinstance(head, dict) and first(head, "output", "tool_calls")
    if isinstance(head, dict) and (has_error_status if has_reply else has_failed)(named):
        items = skip("failed_call")
    elif items is None:
        name = "transcript" if turns else "flat"
        items = _without_output(named, turns, details)
    if items is None:
        return None
    if name == "transcript" and isinstance(items[0], dict):
        turns = _up_to_last_reply(turns)
    if turns and turns[-1].role == "assistant" and isinstance(items[0], dict):
        is_the_reply = name == "transcript" or turns[-1].content == items[0]["output"]
        turns = turns[:-1] if is_the_reply else turns
    asked |= _with_history(named, asked.get("input"), turns, logged)
    own = {field: details.pop(field) for field in ("id", "timestamp", "tool_calls")}
    return ParsedLog(name, filled(filled(filled(items, overrule=True, **own), **details), **asked))


def _without_output(named: Fields, turns: list[Turn], details: PartialRecord) -> list[Item] | None:
    """Explain a log with no output. Return None if an unknown field may hold the reply."""
    outputs = [named[name] for name in texts.OUTPUTS if name in named]
    if has_failed(named):
        return skip("failed_call")
    if any(outputs):
        return None
    if turns and turns[-1].role == "assistant" and "response" not in named:
        return [reply(turns[-1].model_dump())]
    if details["tool_calls"]:
        return [{"output": ""}]
    if named.keys() & {"embedding", "embeddings"}:
        return skip("embedding")
    replied = _up_to_last_reply(turns)
    if replied and not outputs and _is_transcript(named):
        item = reply(replied[-1].model_dump())
        results = list(takewhile(lambda turn: turn.role == "tool", turns[len(replied) :]))
        made = Turn(role="assistant", tool_calls=replied[-1].tool_calls)
        return filled([item], tool_turns=[made, *results] if results else None)
    return (
        skip("no_output") if outputs or (turns and not _could_hold_reply(named, _ASKED)) else None
    )


def _up_to_last_reply(turns: list[Turn]) -> list[Turn]:
    """Cut what follows the last reply, such as the user's thanks. No reply leaves nothing."""
    return turns[: max((n + 1 for n, t in enumerate(turns) if t.role == "assistant"), default=0)]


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
) -> PartialRecord:
    system = first(named, "system", "systemprompt", "systemmessage", "systeminstruction")
    if system is None and question != named.get("instruction"):
        system = named.get("instruction")
    history = read_turns(first(named, "history", "chathistory")) or []
    if not turns and question is not None and (system or history):
        turns = [*history, Turn(role="user", content=question)]
    has_system = any(turn.role == "system" for turn in turns)
    found = conversation(turns, None if has_system else system, logged)
    return found if question is None else found | {"input": question}


def _refuse_twins(fields: Fields) -> None:
    seen: dict[str, str] = {}
    for name, value in fields.items():
        twin = seen.setdefault(plain_name(name), name)
        if fields[twin] != value and plain_name(name) in texts.INPUTS + texts.OUTPUTS:
            raise ambiguous("text", [twin, name])


def _refuse_second_pair(named: Fields) -> None:
    """Raise if the log has two pairs of input and output. A lone gold `answer` is allowed."""
    own = ("", named["input"], named["output"])
    others = [name for name, value in named.items() if isinstance(value, str) and value not in own]
    inputs = [name for name in others if name in texts.INPUTS]
    outputs = [name for name in others if name in texts.OUTPUTS]
    if inputs and outputs:
        raise ambiguous("pair", ["input with output", f"{inputs[0]} with {outputs[0]}"])
