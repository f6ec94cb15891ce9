"""Detects the pieces of Ollama's streams. Its whole replies are ordinary messages."""

from monitor.intake.values import Fields


def is_fragment(chunk: Fields) -> bool:
    return chunk.get("done") is False


def is_lone_chunk(body: Fields) -> bool:
    return is_fragment(body) and "model" in body and "created_at" in body
