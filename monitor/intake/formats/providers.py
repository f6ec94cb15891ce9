"""Reads requests and responses of OpenAI, Anthropic, Gemini, Bedrock, Ollama and LangChain."""

import re
from typing import Any

from monitor.intake.formats.blocks import documents_in, has_documents, text_of
from monitor.intake.formats.opening import taken_from
from monitor.intake.formats.parsed import Item, PartialRecord, filled, skip
from monitor.intake.formats.streams import ENDINGS, assemble, events_in
from monitor.intake.formats.turns import (
    content_of,
    is_bare_call,
    last_user_text,
    read_turns,
    with_written_calls,
)
from monitor.intake.values import Fields, as_list, as_object, first, label, text, unpacked
from monitor.messages import Turn

_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
WITHHELD = ("__REDACTED__", "redacted-by-litellm")
"""What OpenInference and LiteLLM log in place of a text."""
_THINKING = re.compile(r"\A\s*<(think|thinking|reasoning)(?:\s[^<>]*)?>.*?(?:</\1>\s*|\Z)", re.S)
_FAILED = re.compile("error(ed)?|fail(ed|ure)|cancell?ed|expired|timeout")
_BLOCKED = re.compile("filter|safety|recitation|prohibited|blocklist|spii|malformed")
_STREAM_EVENT = re.compile(r"(?:content_block|message)_(?:start|delta|stop)|response\..*\.delta")


def read_request(value: Any) -> PartialRecord | None:
    """Read the `input`, `messages` and `model` of a conversation or a request, or return None."""
    value = unpacked(value)
    if (turns := read_turns(value)) is not None:
        return conversation(turns, logged=value)
    if not isinstance(value, dict):
        return None
    wrapped = as_object(first(value, "body", "params", "kwargs", "json"))
    if wrapped and (found := read_request(wrapped)):
        return found | {"model": found.get("model") or label(value.get("modelId"))}
    listed = first(value, "messages", "contents", "input", "new_message")
    # A string under any of the other names is a prompt.
    is_prompt = isinstance(listed, str) and not value.get("messages")
    turns = None if is_prompt else read_turns(listed)
    # Without a model or its settings beside it, a `prompt` is just a field of the user's own.
    is_body = value.keys() & {"model", "inputText", "contents", "max_gen_len", "max_tokens"}
    prompt = first(value, "input", "prompt", "inputText", "contents", "message")
    if turns is None and not (is_body and prompt):
        return None
    turns = turns or [Turn(role="user", content=text_of(prompt))]
    system = first(value, *_SYSTEM) or first(as_object(value.get("config")), *_SYSTEM)
    return conversation(turns, system, listed) | {
        "model": label(first(value, "model", "modelId")),
        "user_id": label(first(value, "safety_identifier", "user")) if is_body else None,
        "metadata": as_object(value.get("metadata")),
    }


def conversation(turns: list[Turn], system: Any = None, logged: Any = None) -> PartialRecord:
    """Describe a prompt. `logged` is what the turns were read from, which may hold documents."""
    turns = [with_written_calls(turn) for turn in turns]
    parts = system.get("parts") if isinstance(system, dict) else None
    if instructions := text_of(parts or system):
        turns = [Turn(role="system", content=instructions), *turns]
    found = {"input": last_user_text(turns), "messages": turns}
    if logged and any(has_documents(turn.content) for turn in turns):
        return found | {"context": documents_in(unpacked(logged))}
    return found


def read_reply(value: Any) -> list[Item] | None:
    """Return a partial record for each choice of a response, a stream or a message, or None."""
    value = unpacked(events_in(value))
    if isinstance(value, list):
        if body := assemble(value):
            return read_reply(body)
        if value and all(map(is_bare_call, value)):
            return [reply({"tool_calls": value})]
        turns = read_turns(value)
        if turns is None and value and all(_is_part(part) for part in value):
            return [reply({"content": value})]
        is_reply = turns == [] or any(turn.role == "assistant" for turn in turns or [])
        return [_last_reply(turns or [])] if is_reply else None
    if not isinstance(value, dict):
        return None
    if (items := read_body(value)) is not None:
        return items
    if has_failed(value):
        return skip("failed_call")
    output = value.get("output")
    converse_message = output.get("message") if isinstance(output, dict) else None
    for inner in (unpacked(value.get("body")), value.get("message"), converse_message):
        if isinstance(inner, dict | list) and (items := read_reply(inner)):
            return filled(items, model=label(value.get("model")))
    if _is_adk_event(value):
        return filled([_choice(value)], model=_model_of(value))
    turns = (own := read_turns(value)) or read_turns(value.get("messages"))
    if turns and turns[-1].role == "assistant":
        return filled([_last_reply(own or turns[-1:])], model=_model_of(value))
    if turns and value.keys() == {"messages"}:
        return skip("no_output")
    return _other_models(value)


def read_body(body: Fields) -> list[Item] | None:
    """Read a response body, but only one that can't be mistaken for a user's own fields."""
    kind = text(body.get("object"))
    choices = first(body, "choices", "candidates")
    items: list[Item]
    if _is_lone_chunk(body):
        return skip("stream_fragment")
    if _is_embedding(body):
        return skip("embedding")
    if isinstance(choices, list) and all(_is_choice(choice) for choice in choices):
        items = [_choice(choice) for choice in choices]
    elif kind == "response" or (body.get("type"), body.get("role")) == ("message", "assistant"):
        turns = read_turns(body.get("output") if kind else body) or []
        items = skip("failed_call") if has_failed(body) else [_last_reply(turns)]
    elif kind in ("chat.completion", "error") or body.keys() & {
        "promptFeedback",
        "prompt_feedback",
    }:
        items = skip("failed_call")
    else:
        return None
    return filled(
        items,
        id=label(first(body, "id", "responseId", "response_id")),
        model=_model_of(body),
        timestamp=first(body, "created", "created_at", "createTime"),
    )


def has_failed(fields: Fields) -> bool:
    """Say whether a log with no reply shows a failure. Beside a reply, it may be a verdict."""
    error = first(fields, "error", "error_message", "errorCode", "exception")
    has_error = bool(error) and text(error).lower() not in ("none", "null", "false", "0")
    state = text(first(fields, "status", "type")).lower()
    return has_error or has_error_status(fields) or bool(_FAILED.fullmatch(state))


def has_error_status(fields: Fields) -> bool:
    """Detect a failure so clear that any text beside it is an error message or half a reply."""
    status = text(first(fields, "status_code", "statusCode", "statuscode", "status")).lower()
    return bool(re.fullmatch(r"[45]\d\d|error|timeout", status))


def reply(message: Fields, ending: Any = None) -> Item:
    """Read one reply, whose message need not name its role. `ending` is its finish reason."""
    item = _last_reply(read_turns(message, "assistant") or [])
    ending = text(ending).lower()
    # OpenLLMetry writes FILTERED for a blocked reply.
    is_empty = not isinstance(item, dict) or item["output"] in ("", "FILTERED")
    if ending == "error" or (is_empty and _BLOCKED.search(ending)):
        return skip("failed_call")[0]
    # An empty string is an answer, and a bad one. No content at all is none.
    return {"output": ""} if not isinstance(item, dict) and content_of(message) == "" else item


def _last_reply(turns: list[Turn]) -> Item:
    start = max((n + 1 for n, turn in enumerate(turns) if turn.role == "user"), default=0)
    own = [turn for turn in turns[start:] if turn.role == "assistant"]
    # With a user's turn this is a whole run, as LangGraph returns it; else one reply's items.
    own = own[-1:] if start else own
    written = _words_of(own)
    own = [with_written_calls(turn) for turn in own]
    output = _without_thinking(_words_of(own))
    calls = [call for turn in own for call in turn.tool_calls]
    if written in WITHHELD:
        return skip("content_capture_off")[0]
    if not (written or calls):
        return skip("no_output")[0]
    if not (output or calls):  # It is all thinking, and leaving that out must not cause a skip.
        output = written
    found: PartialRecord = {"output": output, "tool_calls": calls}
    if calls and not start and (results := [turn for turn in turns if turn.role == "tool"]):
        found["tool_turns"] = [Turn(role="assistant", tool_calls=calls), *results]
    return taken_from(written, found)


def _words_of(turns: list[Turn]) -> str:
    return "\n".join(turn.content for turn in turns if turn.content)


def _without_thinking(output: str) -> str:
    before, closed, after = output.partition("\n</think>")
    if closed and "<think>" not in before:  # The model's prompt template opened the tag.
        return after.lstrip()
    return _THINKING.sub("", output)


def _is_lone_chunk(body: Fields) -> bool:
    kind = text(body.get("type"))
    # LangSmith joins a stream's chunks into whole messages, and keeps a chunk's `object`.
    is_joined = any(as_object(choice).get("message") for choice in as_list(body.get("choices")))
    return (
        (text(body.get("object")).endswith(".chunk") and not is_joined)
        or bool(_STREAM_EVENT.fullmatch(kind))
        or (kind.startswith("response.") and "sequence_number" in body and "response" not in body)
        or (body.get("done") is False and body.keys() >= {"model", "created_at"})
    )


def _is_adk_event(body: Fields) -> bool:
    content = body.get("content")
    return isinstance(content, dict) and content.get("role") == "model" and "parts" in content


def _is_part(part: Any) -> bool:
    kinds = ("text", "output_text", "tool_use", "thinking", "redacted_thinking")
    return isinstance(part, dict) and part.get("type") in kinds


def _is_choice(choice: Any) -> bool:
    if not isinstance(choice, dict):
        return False
    holds_message = isinstance(first(choice, "message", "content", "delta"), dict)
    return holds_message or bool(choice.keys() & {*ENDINGS, "logprobs"})


def _choice(choice: Fields) -> Item:
    if "delta" in choice and not choice.get("message"):
        return skip("stream_fragment")[0]
    message = as_object(first(choice, "message", "content")) or {"content": choice.get("text")}
    return reply(message, first(choice, *ENDINGS))


def _is_embedding(body: Fields) -> bool:
    data = body.get("data")
    head = data[0] if isinstance(data, list) and data and isinstance(data[0], dict) else {}
    return head.get("object") == "embedding" or "b64_json" in head


def _model_of(body: Fields) -> str | None:
    langchain = first(body, "llm_output") or as_object(body.get("kwargs", body)).get(
        "response_metadata"
    )
    return label(
        first(body, "model", "modelVersion", "model_version")
        or first(as_object(langchain), "model_name", "model")
    )


def _other_models(body: Fields) -> list[Item] | None:
    """Read LangChain's generations, and Titan, Llama, Mistral and Cohere replies on Bedrock."""
    if first(body, "embedding", "embeddings", "images", "artifacts") and "text" not in body:
        return skip("embedding")
    listed = as_list(first(body, "generations", "results", "outputs"))
    listed = listed[0] if listed and isinstance(listed[0], list) else listed
    key = "outputText" if "results" in body else "text"
    if not listed or not all(key in as_object(one) for one in listed):
        return None
    messages = [as_object(one.get("message")) or {"content": text(one[key])} for one in listed]
    items = [reply(m, first(one, *ENDINGS)) for m, one in zip(messages, listed, strict=True)]
    return filled(items, model=_model_of(body) or _model_of(messages[0]))
