"""Tells an object that a logger put around a reply from a reply that is itself an object.

A model's structured answer may well have a field called `answer`, so that alone proves nothing.
"""

import re

from monitor.intake.fields.details import DETAIL_NAMES
from monitor.intake.fields.names import OUTPUTS, Holds, holds
from monitor.intake.fields.passages import passages_among
from monitor.intake.providers.usage import usage_in
from monitor.intake.values import Fields

INNER_TEXTS = ("text", "content", "message")
# Only the program that called a model knows these.
_MARK = re.compile(
    "(llm)?model(name|id|used)?|promptversion|(finish|stop)reason|(total)?tokens(used)?|usage"
    "|latency(ms|s|seconds)?|(trace|session|request|run)id|sourcedocuments|intermediatesteps"
)
_NOTES = frozenset({"metadata", "length", "role"}).union(
    DETAIL_NAMES["id"], DETAIL_NAMES["timestamp"]
)
_SOURCES = frozenset({"sources", "citations"})


def is_wrapper(named: Fields) -> bool:
    """Say whether an object's other fields, by their plain names, show it to be a logger's."""
    if any(map(_MARK.fullmatch, named)) or passages_among(named):
        return True
    if usage_in(named).output_tokens is not None:
        return True
    others = named.keys() - {"text", "content"}
    return len(others) < len(named) and others <= _NOTES | _SOURCES


def holds_other_words(named: Fields, reply: str) -> bool:
    """Say whether a wrapper holds anything beside its reply that the model may have written."""
    others = (name for name, value in named.items() if value and value != reply)
    return any(
        isinstance(named[name], str | list | dict) and not _is_loggers(name) for name in others
    )


def _is_loggers(name: str) -> bool:
    if name in OUTPUTS:
        return False
    is_given = holds(name) in (Holds.PASSAGES, Holds.REQUEST, Holds.USERS_WORDS)
    return is_given or name in _NOTES or name == "messages" or bool(_MARK.fullmatch(name))
