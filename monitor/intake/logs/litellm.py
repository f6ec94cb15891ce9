"""Reads LiteLLM's standard logging payload and its spend log."""

import re

from monitor.intake.calls import skip
from monitor.intake.fields import texts
from monitor.intake.logs.shared import logged_call, replies_of
from monitor.intake.parsed import ParsedLog, Read
from monitor.intake.skips import SkipReason
from monitor.intake.values import Fields, as_object, dig, first, text, unpacked

_CALLS_WITH_REPLIES = re.compile(
    "completion|(^a?|/)responses|(anthropic_|/)messages|generate_content|pass_?through"
)


def read(fields: Fields, _: Read) -> ParsedLog | None:
    if not (fields.get("call_type") and fields.keys() >= {"messages", "response", "startTime"}):
        return None
    if fields.get("status") == "failure":
        return ParsedLog("LiteLLM", skip(SkipReason.FAILED_CALL))
    if re.search("embedding|image|speech|rerank|moderation", text(fields["call_type"])):
        return ParsedLog("LiteLLM", skip(SkipReason.EMBEDDING))
    if not _CALLS_WITH_REPLIES.search(text(fields["call_type"])):
        return ParsedLog("LiteLLM", skip(SkipReason.NOT_A_MODEL_CALL))
    # The spend log holds these as JSON in strings, and "{}" unless it is set to store prompts.
    messages = unpacked(fields["messages"])
    response = unpacked(fields["response"])
    if response in ({}, {"text": "redacted-by-litellm"}):
        return ParsedLog("LiteLLM", skip(SkipReason.CONTENT_CAPTURE_OFF))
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
