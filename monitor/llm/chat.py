"""Builds chat requests in the dialect that a server accepts, and reads its completions."""

import re
from dataclasses import dataclass
from typing import Any

import orjson

from monitor.common.concurrency import next_stage
from monitor.common.text import whole_characters
from monitor.llm.failures import CallFailure, failure_of
from monitor.llm.fencing import Messages
from monitor.llm.settings import ModelSettings
from monitor.llm.transport import MOST_REPLY_BYTES, Endpoint

Schema = dict[str, Any] | None
Dropped = frozenset[str]
"""The optional parts that requests to one server leave out."""

# What a request can do without, and the words by which a server's error names it.
_OPTIONAL = {
    "maxLength": re.compile("maxlength"),
    "max_completion_tokens": re.compile("max_completion_tokens"),
    "max_tokens": re.compile("max_tokens"),
    "temperature": re.compile("temperature"),
    "response_format": re.compile("response.format|schema|structured.output|grammar"),
    "system": re.compile(r"system.{0,20}(role|message|prompt)|role.{0,60}system|developer instr"),
}
_CUT_OFF = ("max_tokens", "model_length")
_MAX_LENGTH = re.compile(rb',"maxLength":\d+')
_CUT_OFF_ERROR = re.compile("output limit was reached|max completion tokens reached", re.I)
_FILTERED = ("content_filter", "safety", "prohibited_content", "refusal", "guardrail_intervened")
_BYTES_PER_TOKEN = 128  # Far more than any token takes, even escaped and sent twice.


@dataclass(slots=True)
class Completion:
    text: str
    finish_reason: str | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(slots=True)
class ChatRequest:
    messages: Messages
    schema: Schema
    max_tokens: int


class ChatEndpoint(Endpoint):
    """Gets chat completions from one model."""

    def __init__(self, settings: ModelSettings, section: str) -> None:
        super().__init__(settings, section, "chat/completions")

    async def complete(self, request: ChatRequest, dropped: Dropped, timeout: float) -> Completion:
        most_bytes = max(MOST_REPLY_BYTES, _BYTES_PER_TOKEN * request.max_tokens)
        try:
            body = await self.post(self._body(request, dropped), timeout, most_bytes)
            await next_stage()
            return _completion(body, wants_json=bool(request.schema))
        except CallFailure as failure:
            if failure.kind == "bad_request" and _CUT_OFF_ERROR.search(failure.said):
                return Completion("", "length")
            raise

    def _body(self, request: ChatRequest, dropped: Dropped) -> dict[str, Any]:
        settings = self._settings
        messages = request.messages
        schema = request.schema
        if "system" in dropped and messages[0]["role"] == "system":
            both = "\n\n".join(turn["content"] for turn in messages[:2])
            messages = [{"role": "user", "content": both}, *messages[2:]]
        body: dict[str, Any] = {"model": settings.model, "messages": messages}
        # max_tokens first: a server that wants the newer name says so, but Ollama would ignore it.
        limit = "max_completion_tokens" if "max_tokens" in dropped else "max_tokens"
        body[limit] = request.max_tokens
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if schema:
            if "maxLength" in dropped:
                schema = orjson.loads(_MAX_LENGTH.sub(b"", orjson.dumps(schema)))
            named = {"name": "verdict", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        for name in dropped:
            body.pop(name, None)
        return body | settings.extra_body


def part_named_in(failure: CallFailure, dropped: Dropped) -> str | None:
    """Return the optional part of the request that an error seems to be about."""
    # OpenRouter answers 404 when none of a model's providers takes a parameter.
    if failure.kind not in ("bad_request", "unknown_model"):
        return None
    unsent = dropped if "max_tokens" in dropped else dropped | {"max_completion_tokens"}
    words = f"{failure.param} {failure.said}".lower()
    named = (part for part, pattern in _OPTIONAL.items() if pattern.search(words))
    return next((part for part in named if part not in unsent), None)


def _completion(body: Any, *, wants_json: bool) -> Completion:
    try:
        choice = body["choices"][0]
        ending = str(choice.get("finish_reason")).lower()
        usage = _tokens(body.get("usage"))
        if ending == "error":
            raise failure_of(200, choice.get("error"), {})
        if ending.startswith(_FILTERED) or choice["message"].get("refusal"):
            return Completion("", "content_filter", *usage)
        text = _text(choice["message"], wants_json)
        return Completion(text, "length" if ending in _CUT_OFF else ending, *usage)
    except (LookupError, TypeError, AttributeError):
        raise failure_of(200, body, {}) from None


def _text(message: Any, wants_json: bool) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if wants_json and not content.strip():
        # A schema keeps a thinking model from ending its thoughts, so the JSON is filed there.
        content = message.get("reasoning_content") or message.get("reasoning") or ""
    return whole_characters(content)


def _tokens(usage: Any) -> tuple[int | None, int | None, int, int]:
    """Read the tokens in Completion's order. A server that reports 0 input doesn't count."""
    read = _count(usage, "prompt_tokens")
    written = _count(usage, "completion_tokens")
    if not read:
        return None, None, 0, 0
    if total := _count(usage, "total_tokens"):  # Some bill thinking, and show it only here.
        written = max(written or 0, total - read)
    details = usage.get("prompt_tokens_details")
    cached = min(_count(details, "cached_tokens") or 0, read)
    stored = _count(details, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens")
    return read, written, cached, min(stored or 0, read - cached)


def _count(counts: Any, key: str) -> int | None:
    tokens = counts.get(key) if isinstance(counts, dict) else None
    return tokens if type(tokens) is int and tokens >= 0 else None
