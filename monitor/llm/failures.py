"""Sorts the ways in which a call to an OpenAI-compatible server goes wrong."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from monitor.common.retry import retry_after_seconds

Kind = Literal[
    "unreachable",
    "timeout",
    "server_error",
    "rate_limited",
    "bad_key",
    "no_quota",
    "unknown_model",
    "bad_request",
    "too_long",
    "filtered",
    "huge_reply",
]
ABOUT_THE_CONTENT = ("too_long", "filtered", "huge_reply")  # The same request would fail again.
NEEDS_A_PERSON = ("bad_key", "no_quota", "unknown_model", "bad_request", *ABOUT_THE_CONTENT)
_LONGEST_RETRY_AFTER = 900.0
_ADVICE: dict[Kind, str] = {
    "unreachable": "can't be reached. Check {section}.base_url, and that the server is up",
    "timeout": "did not answer in time. Check the server, or raise {section}.timeout_seconds",
    "server_error": "is failing. Check the server, and {section}.base_url",
    "rate_limited": "keeps rate-limiting. Raise your limit there, or lower sampling.rate",
    "bad_key": "rejects the key. Check {section}.api_key, {section}.api_key_file or OPENAI_API_KEY",
    "no_quota": "says that the quota is used up. Add credit, or raise the spending limit",
    "unknown_model": "does not know the model or the path. Check {section}.model and"
    " {section}.base_url, which usually ends in /v1",
    "bad_request": "refuses the request. Check {section}.model and {section}.extra_body",
    "too_long": "has too small a context. Raise it, or lower {section}.max_output_tokens",
    "filtered": "declined the content, or its filter blocked it. If that is common, relax the"
    " provider's filter or use another {section}.model",
    "huge_reply": "sent a reply past the limit of 1 MiB, or 128 bytes for each of"
    " {section}.max_output_tokens if that is more",
}
_ADVICE_BY_STATUS: dict[int | None, str] = {
    403: "forbids the call. Check that {section}.api_key is current, and may use this model from"
    " this network",
    407: "is behind a proxy that wants a password. Write it as HTTPS_PROXY=http://USER:PASSWORD@HOST",
}
_NO_QUOTA = re.compile(
    "insufficient_quota|credit.balance|spend_limit_exceeded|usage_limit_exceeded|budget_exceeded"
    "|reached your specified.{0,20} usage limits|budget has been exceeded"
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|request too large"
    r"|string_above_max_length|input token count|reduce the length|maximum model length"
    r"|`inputs` (tokens|must have less)"
)
_FILTERED = re.compile(
    "content_filter|content.?policy.?violation|responsibleaipolicy|invalid_prompt|input was flagged"
    "|prohibited_content|content (management|filtering) policy"
    "|as a result of (our|the) safety system|prompt was flagged"
)
_UNSUPPORTED = re.compile("unsupported|not support")
_BAD_KEY = re.compile("api.key.(not.valid|invalid)|(invalid|incorrect).api.key|valid api key")
_NO_MODEL = re.compile(r"model_not_found|invalid model|model.{0,80}(not found|does not exist)")


class CallFailure(Exception):
    """Describes one failed call. `said` is the server's text, which may echo the record or key."""

    def __init__(
        self,
        kind: Kind,
        status: int | None = None,
        said: str = "",
        *,
        param: str = "",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.status = status
        self.said = said
        self.param = param
        self.retry_after = retry_after

    def advice(self, section: str) -> str:
        particular = _ADVICE_BY_STATUS.get(self.status) if self.kind == "bad_key" else None
        return (particular or _ADVICE[self.kind]).format(section=section)


def failure_of(status: int, body: Any, headers: Mapping[str, str]) -> CallFailure:
    """Classify an error reply. Gemini wraps it in a list, and some gateways send status 200."""
    error = _error_in(body)
    if status == 200 and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
        status = int(error["code"])
    error = _upstream_error(error) or error
    told = error.get("message") or error.get("Message") or error.get("detail") or ""
    if isinstance(told, list):  # FastAPI's also echo the input, whose words must decide nothing.
        told = [(p.get("loc"), p.get("msg")) if isinstance(p, dict) else p for p in told]
    said = str(told)[:2000]
    relayed = error.get("provider_specific_fields")  # LiteLLM's `code` is only the status.
    upstream_code = relayed.get("code") if isinstance(relayed, dict) else ""
    words = f"{error.get('code')} {upstream_code} {error.get('type')} {said}".lower()
    param = str(error.get("param") or "")
    wait = retry_after_seconds(headers, _LONGEST_RETRY_AFTER)
    return CallFailure(_kind(status, words), status, said, param=param, retry_after=wait)


def _error_in(body: Any) -> dict[str, Any]:
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    return error if isinstance(error, dict) else {"message": error or ""}


def _upstream_error(error: dict[str, Any]) -> dict[str, Any] | None:
    """Return the provider's own error, which OpenRouter passes on as text in `metadata.raw`."""
    metadata = error.get("metadata")
    if not isinstance(metadata, dict) or not (raw := metadata.get("raw")):
        return None
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        raw = json.loads(raw)
    inner = _error_in(raw)
    return inner if inner.get("message") or inner.get("detail") else {"message": str(raw)}


def _kind(status: int, words: str) -> Kind:
    if status == 402 or _NO_QUOTA.search(words):
        return "no_quota"
    if status == 413 or _TOO_LONG.search(words):
        return "too_long"
    if status == 429 or "rate_limit_exceeded" in words:
        return "rate_limited"
    if _FILTERED.search(words):
        return "filtered"
    if status == 404 or (status < 500 and _NO_MODEL.search(words)):
        return "unknown_model"
    if status in (401, 403, 407) or _BAD_KEY.search(words):
        return "bad_key"
    if status in (400, 405, 415, 422) or (status in (500, 501) and _UNSUPPORTED.search(words)):
        return "bad_request"
    return "server_error"
