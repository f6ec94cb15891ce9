"""Assembles a streamed reply into the body that its API sends when not streaming."""

from typing import Any

from monitor.intake.providers import (
    anthropic,
    bedrock,
    gemini,
    ollama,
    openai_chat,
    openai_responses,
)
from monitor.intake.values import Fields, as_object


def assemble(events: list[Any]) -> Fields | None:
    """Join a stream's events into one response body, or return None if they are no stream."""
    chunks = list(filter(None, map(_chunk, events)))
    if any(map(openai_responses.is_event, chunks)):
        body = openai_responses.join_events(chunks)
    elif any(anthropic.is_event(chunk) or bedrock.is_converse_event(chunk) for chunk in chunks):
        body = anthropic.join_events(chunks)
    elif any(map(_is_fragment, chunks)):
        body = openai_chat.join_chunks(chunks)
    else:
        return None
    error = next(filter(_is_error, chunks), None)
    return {"error": error} if error else body


def is_lone_chunk(body: Fields) -> bool:
    """Detect one piece of a stream that is logged as if it were a whole body."""
    return (
        openai_chat.is_lone_chunk(body)
        or openai_responses.is_lone_chunk(body)
        or anthropic.is_lone_chunk(body)
        or ollama.is_lone_chunk(body)
    )


def _chunk(event: Any) -> Fields:
    if isinstance(event, str):
        event = event.removeprefix("data:")
    fields = as_object(event)
    wrapped = bedrock.wrapped_chunk(fields)
    if wrapped is not None:
        return wrapped
    return as_object(fields["data"]) if fields.keys() == {"event", "data"} else fields


def _is_error(chunk: Fields) -> bool:
    return bedrock.is_exception(chunk) or bool(chunk.get("error")) or chunk.get("type") == "error"


def _is_fragment(chunk: Fields) -> bool:
    """Detect a piece of a stream that is joined as OpenAI's chat completions are."""
    return (
        openai_chat.is_fragment(chunk)
        or gemini.is_fragment(chunk)
        or bedrock.is_fragment(chunk)
        or ollama.is_fragment(chunk)
    )
