"""Reads OpenAI's chat completions, whose choices and chunks most other APIs resemble."""

from collections import defaultdict
from typing import Any

from monitor.intake.calls import Item
from monitor.intake.providers.blocks import text_of
from monitor.intake.providers.messages import ENDINGS, read_message
from monitor.intake.skips import SkipReason, skipped
from monitor.intake.values import Fields, as_list, as_object, first, text

_TEXT_KEYS = ("content", "refusal", "text", "outputText", "generation", "completion", "response")


def is_choice(choice: Any) -> bool:
    if not isinstance(choice, dict):
        return False
    holds_message = isinstance(first(choice, "message", "content", "delta"), dict)
    return holds_message or bool(choice.keys() & {*ENDINGS, "logprobs"})


def read_choice(choice: Fields) -> Item:
    if "delta" in choice and not choice.get("message"):
        return skipped(SkipReason.STREAM_FRAGMENT)
    message = as_object(first(choice, "message", "content")) or {"content": choice.get("text")}
    return read_message(message, first(choice, *ENDINGS))


def is_embedding(body: Fields) -> bool:
    data = body.get("data")
    head = data[0] if isinstance(data, list) and data and isinstance(data[0], dict) else {}
    return head.get("object") == "embedding" or "b64_json" in head


def join_chunks(chunks: list[Fields]) -> Fields:
    """Assemble a stream of choices, or one of Gemini, Ollama or a model on Bedrock."""
    head: Fields = {}
    deltas: dict[int, list[Fields]] = defaultdict(list)
    endings: dict[int, Any] = {}
    for chunk in chunks:
        head |= {name: value for name, value in chunk.items() if value}
        listed = first(chunk, "choices", "candidates", "outputs")
        for choice in as_list(listed) or ([] if "choices" in chunk else [chunk]):
            delta = as_object(first(choice, "delta", "content", "message")) or choice
            index = 0 if choice is chunk else int(choice.get("index") or 0)
            deltas[index].append(delta)
            endings[index] = first(choice, *ENDINGS) or endings.get(index)
    choices = [{"message": _joined(deltas[n]), "finish_reason": endings[n]} for n in sorted(deltas)]
    return {**head, "object": "chat.completion", "choices": choices}


def _joined(deltas: list[Fields]) -> Fields:
    texts: list[str] = []
    whole_calls: list[Fields] = []
    calls: dict[str, list[Fields]] = defaultdict(list)
    for delta in deltas:
        piece = first(delta, *_TEXT_KEYS)
        if not isinstance(piece, dict):  # Cohere ends with the whole.
            texts.append(text_of(piece))
        for part in as_list(delta.get("parts")):
            texts.append("" if part.get("thought") else text(part.get("text")))
            whole_calls += as_list(first(part, "functionCall", "function_call"))
        for call in as_list(first(delta, "tool_calls", "function_call")):
            calls[text(first(call, "index", "id"))].append(call.get("function") or call)
    for parts in calls.values():
        name = next((part["name"] for part in parts if part.get("name")), "")
        arguments = "".join(text(part.get("arguments")) for part in parts)
        whole_calls.append({"name": name, "arguments": arguments})
    return {"content": "".join(texts) or None, "tool_calls": whole_calls}


def is_fragment(chunk: Fields) -> bool:
    choices = map(as_object, as_list(chunk.get("choices")))
    return any("delta" in choice or choice.get("finish_reason", "") is None for choice in choices)


def is_lone_chunk(body: Fields) -> bool:
    if not text(body.get("object")).endswith(".chunk"):
        return False
    # LangSmith joins a stream's chunks into whole messages, and keeps a chunk's `object`.
    return not any(as_object(choice).get("message") for choice in as_list(body.get("choices")))
