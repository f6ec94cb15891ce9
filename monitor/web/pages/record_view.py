"""Prepares a record for reading: safe Markdown, readable JSON, and each call with its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from monitor.messages import Record, ToolCall, Turn

_LONGEST_RENDERED = 50_000
_DEEPEST_OUTLINE = 6
# Links, images and HTML stay as they were typed, so nothing is fetched and no address is hidden.
# Line breaks stay in the text, where the style sheet gives each line its own direction.
_MARKDOWN = MarkdownIt("zero", {"maxNesting": 100}).enable(
    ["backticks", "blockquote", "emphasis", "fence", "heading", "hr", "list", "table"]
)
_OWN_DIRECTION = ("bullet_list_open", "ordered_list_open", "blockquote_open", "table_open")


@dataclass
class ShownTurn:
    """One turn of a conversation, with the results of the tools that it called."""

    turn: Turn
    calls: list[tuple[ToolCall, str | None]] = field(default_factory=list)


def markdown(text: str) -> Markup:
    """Render logged text as HTML in which only the Markdown's own structure is markup."""
    if len(text) > _LONGEST_RENDERED:
        return Markup("<p>{}</p>").format(text)
    value = _parsed(text)
    if value is not None:
        return _code(json.dumps(value, ensure_ascii=False, indent=2), "")
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        _adjust(token)
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def is_formatted(text: str) -> bool:
    """Say whether rendering changes any of the text, so that its source is worth offering."""
    return markdown(text).striptags().split() != text.split()


def _adjust(token: Token) -> None:
    token.attrs.pop("style", None)  # The page's policy allows no inline style.
    token.hidden = False  # A list item's lines need a paragraph too, to keep their breaks.
    if token.type in _OWN_DIRECTION:
        token.attrs["dir"] = "auto"
    elif token.type.startswith("heading"):
        token.tag = "h4"
    elif token.type == "fence":
        token.type = "html_block"
        token.content = _code(token.content, token.info)
    for child in token.children or []:
        if child.type == "code_inline":
            child.attrs["dir"] = "ltr"
        elif child.markup.startswith("_") and child.tag:  # More often __init__ than emphasis.
            child.type = "text"
            child.content = child.markup


def _code(text: str, language: str) -> Markup:
    label = Markup("<small>{}</small>").format(language) if language.strip() else ""
    return Markup('<pre dir="ltr">{}<code>{}</code></pre>').format(label, text.rstrip("\n"))


def tool_data(text: str) -> Markup:
    """Render a tool's arguments or result. JSON becomes an outline of fields, with no escapes."""
    value = _parsed(text)
    return _plain(text) if value is None else _outline(value, _DEEPEST_OUTLINE)


def _outline(value: Any, depth: int) -> Markup:
    if isinstance(value, str) and value:
        return _plain(value)
    if depth and value and isinstance(value, dict):
        field = Markup("<dt>{}</dt><dd>{}</dd>")
        fields = [field.format(name, _outline(item, depth - 1)) for name, item in value.items()]
        return Markup("<dl>{}</dl>").format(Markup().join(fields))
    if depth and isinstance(value, list) and any(isinstance(one, dict | list) for one in value):
        entries = [Markup("<li>{}</li>").format(_outline(one, depth - 1)) for one in value]
        return Markup("<ol>{}</ol>").format(Markup().join(entries))
    return _code(json.dumps(value, ensure_ascii=False), "")


def _plain(text: str) -> Markup:
    return Markup('<div class="lines">{}</div>').format(text)


def _parsed(text: str) -> Any:
    """Return the JSON object or array that the text is, or None."""
    if len(text) > _LONGEST_RENDERED or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value = json.loads(text)
        json.dumps(value, indent=0)  # It gives up on deep nesting sooner than the parser does.
    except (ValueError, RecursionError):
        return None
    return value


def steps(turns: Sequence[Turn]) -> list[ShownTurn]:
    """Put each tool's result with its call.

    A Record keeps no call ids, so they pair by order, and only where their numbers match.
    """
    found: list[ShownTurn] = []
    waiting: list[tuple[ShownTurn, int]] = []
    for are_results, group in groupby(turns, lambda turn: turn.role in ("tool", "function")):
        run = list(group)
        if are_results and len(run) == len(waiting):
            for (step, index), result in zip(waiting, run, strict=True):
                step.calls[index] = step.calls[index][0], result.content
            waiting = []
            continue
        for turn in run:
            step = ShownTurn(turn, [(call, None) for call in turn.tool_calls])
            found.append(step)
            calls = [(step, index) for index in range(len(step.calls))]
            waiting = waiting + calls if calls else []
    return found


def opening_request(record: Record) -> str | None:
    """Return the first thing that the user asked, if the record's input is a later turn."""
    first = next((t.content for t in record.messages if t.role == "user" and t.content), None)
    return None if first == record.input else first


def calls_of_output(record: Record) -> list[ToolCall]:
    """Leave out the calls that led to a run's answer, which its turns show with their results."""
    if record.unit != "run" or not record.output:
        return list(record.tool_calls)
    shown = [call for turn in record.messages for call in turn.tool_calls]
    return [call for call in record.tool_calls if call not in shown]
