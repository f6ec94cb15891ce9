"""Reads what is particular to Bedrock: Converse, and its wrapping of other models' streams."""

import base64
from typing import Any

from monitor.intake.values import Fields, as_object, dig

_CONVERSE_EVENTS = frozenset({"messageStart", "contentBlockStart", "contentBlockDelta"})


def converse_message(body: Fields) -> Any:
    output = body.get("output")
    return output.get("message") if isinstance(output, dict) else None


def is_converse_event(chunk: Fields) -> bool:
    return not _CONVERSE_EVENTS.isdisjoint(chunk)


def wrapped_chunk(event: Fields) -> Fields | None:
    """Return the model's own chunk that an event holds in base64, if it holds one."""
    encoded = dig(event, "chunk", "bytes")
    return as_object(base64.b64decode(encoded).decode()) if encoded else None


def is_exception(chunk: Fields) -> bool:
    return any(name.endswith("Exception") for name in chunk)


def is_fragment(chunk: Fields) -> bool:
    """Detect a piece of a Titan, Llama or Mistral reply."""
    if "outputText" in chunk or "amazon-bedrock-invocationMetrics" in chunk:
        return True
    return "stop_reason" in chunk and "generation" in chunk
