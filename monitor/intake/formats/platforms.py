"""Reads the logs of Bedrock and LiteLLM, and has what every platform's reader shares."""

import re
from collections.abc import Iterable
from typing import Any

from monitor.intake.formats import flat, texts
from monitor.intake.formats.parsed import (
    Item,
    ParsedLog,
    PartialRecord,
    Read,
    filled,
    skip,
    unrecognised,
)
from monitor.intake.values import (
    Fields,
    as_object,
    by_plain_name,
    dig,
    first,
    text,
    unpacked,
)

_LITELLM_REPLIES = re.compile(
    "completion|(^a?|/)responses|(anthropic_|/)messages|generate_content|pass_?through"
)


def logged_call(
    name: str, fields: Fields, asked: PartialRecord | None, replies: list[Item], /, **details: Any
) -> ParsedLog:
    """Join one logged call's request and replies with its details."""
    named = by_plain_name({"input": None, **details})
    if not (found := flat.exchange(named, asked, replies)):
        raise unrecognised(fields)
    return ParsedLog(name, filled(found.items, logged=fields))


def replies_of(response: Any, name: str) -> list[Item]:
    """Read a platform's response like a flat log's field of that name, or raise."""
    if response in (None, {}):
        return skip("no_output")
    if not (items := texts.open_output(response, name)):
        raise unrecognised(unpacked(response))
    return items


def merged_parts(parts: Iterable[tuple[Any, Fields]]) -> list[Fields]:
    """Merge the objects that share a key, such as the start and the end of one call."""
    merged: dict[Any, Fields] = {}
    for key, part in parts:
        merged.setdefault(key, {}).update({k: v for k, v in part.items() if v is not None})
    return list(merged.values())


def bedrock(fields: Fields, _: Read) -> ParsedLog | None:
    if fields.get("schemaType") != "ModelInvocationLog":
        return None
    if fields.get("errorCode"):
        return ParsedLog("Bedrock", skip("failed_call"))
    response = dig(fields, "output", "outputBodyJson")
    if response is None and dig(fields, "output", "outputBodyS3Path"):
        return ParsedLog("Bedrock", skip("content_elsewhere"))
    if response is None and dig(fields, "output", "outputTokenCount"):
        return ParsedLog("Bedrock", skip("content_capture_off"))
    if "embed" in text(fields.get("modelId")):
        return ParsedLog("Bedrock", skip("embedding"))
    return logged_call(
        "Bedrock",
        fields,
        texts.open_input(unpacked(dig(fields, "input", "inputBodyJson")), "request"),
        replies_of(unpacked(response), "response"),
        id=fields.get("requestId"),
        model=fields.get("modelId"),
        timestamp=fields.get("timestamp"),
        metadata=fields.get("requestMetadata"),
    )


def litellm(fields: Fields, _: Read) -> ParsedLog | None:
    if not (fields.get("call_type") and fields.keys() >= {"messages", "response", "startTime"}):
        return None
    if fields.get("status") == "failure":
        return ParsedLog("LiteLLM", skip("failed_call"))
    if re.search("embedding|image|speech|rerank|moderation", text(fields["call_type"])):
        return ParsedLog("LiteLLM", skip("embedding"))
    if not _LITELLM_REPLIES.search(text(fields["call_type"])):
        return ParsedLog("LiteLLM", skip("not_a_model_call"))
    # The spend log holds these as JSON in strings, and "{}" unless it is set to store prompts.
    messages = unpacked(fields["messages"])
    response = unpacked(fields["response"])
    if response in ({}, {"text": "redacted-by-litellm"}):
        return ParsedLog("LiteLLM", skip("content_capture_off"))
    own = dig(fields, "metadata", "requester_metadata")  # The rest is about the caller's key.
    return logged_call(
        "LiteLLM",
        fields,
        texts.open_input(messages or as_object(fields.get("proxy_server_request")) or None),
        replies_of(response, "response"),
        **{
            name: fields.get(name)
            for name in ("id", "request_id", "model", "trace_id", "app", "service")
        },
        # LiteLLM puts a request's `litellm_session_id` into `trace_id`.
        session_id=first(fields, "session_id") or dig(own, "session_id") or fields.get("trace_id"),
        user_id=fields.get("end_user") or dig(fields, "model_parameters", "user"),
        timestamp=fields["startTime"],
        tags=fields.get("request_tags"),
        metadata=own,
    )
