"""Reads what is particular to OpenAI's Responses API: its events and its phases."""

import re
from typing import Any

from monitor.intake.values import Fields, as_object, text

_DELTA = re.compile(r"response\..*\.delta")


def join_events(chunks: list[Fields]) -> Fields:
    states = [as_object(chunk["response"]) for chunk in chunks if "response" in chunk]
    last = states[-1] if states else {}
    if last.get("output") or last.get("error"):
        return {"object": "response", **last}
    output = [c.get("item") for c in chunks if c.get("type") == "response.output_item.done"]
    said = ("response.output_text.delta", "response.refusal.delta")
    deltas = (c.get("delta") for c in chunks if c.get("type") in said)
    message = {"role": "assistant", "content": "".join(map(text, deltas)) or None}
    return {**last, "object": "response", "output": output or [message]}


def _phase(message: Any) -> Any:
    """Return the phase, by which the Responses API marks remarks made before the answer."""
    return message.get("phase") if isinstance(message, dict) else None


def is_event(chunk: Fields) -> bool:
    return text(chunk.get("type")).startswith("response.")


def is_lone_chunk(body: Fields) -> bool:
    if not is_event(body):
        return False
    is_partial = "sequence_number" in body and "response" not in body
    return is_partial or bool(_DELTA.fullmatch(body["type"]))


def without_commentary(messages: list[Any]) -> list[Any]:
    """Leave out the remarks that were made before the answer, if there is an answer."""
    if any(_phase(message) == "final_answer" for message in messages):
        return [message for message in messages if _phase(message) != "commentary"]
    return messages
