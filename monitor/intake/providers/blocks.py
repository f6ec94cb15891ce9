"""Reads a message's content blocks, in every provider's spelling.

What a judge can't be shown, such as an image, becomes a placeholder. Without one, a right answer
about the image would look invented.
"""

import re
from typing import Any

from monitor.intake.values import Fields, as_list, as_object, dig, first, text, unpacked

TEXT_TYPES = (None, "text", "input_text", "output_text", "refusal")
CALL_KEYS = ("toolUse", "functionCall", "function_call", "executableCode", "executable_code")
RESULT_KEYS = (
    "toolResult",
    "functionResponse",
    "function_response",
    "codeExecutionResult",
    "code_execution_result",
)
_BLOCK_TYPE = re.compile(
    "(input_|output_)?(text|image|image_url|document|file|audio)"
    "|tool[_-](use|call|result)|(redacted_)?thinking|reasoning"
)
_MEDIA = re.compile("image|audio|video|document|file|blob|binary|uri|media")
_MEDIA_KEYS = ("image", "video", "document", "inlineData", "inline_data", "fileData", "file_data")
_UNTYPED_KEYS = frozenset({"text", "reasoningContent", *CALL_KEYS, *RESULT_KEYS, *_MEDIA_KEYS})
_PLACEHOLDER = re.compile(r"(?m)^\[\w+ (?:not shown|shown in the context)\]$\n?")
_DOCUMENT = "[document shown in the context]"


def content_blocks(content: Any) -> Any:
    """Return the blocks that a string holds as JSON, or else the content itself."""
    blocks = unpacked(content)
    return blocks if is_blocks(blocks) else content


def is_blocks(value: Any, *, typed: bool = False) -> bool:
    """Detect a list of content blocks. With `typed`, each must name its `type`."""
    if not (isinstance(value, list) and value and all(map(_is_block, value))):
        return False
    return not typed or all("type" in block for block in value)


def text_of(content: Any) -> str:
    """Return the content's visible text, without reasoning or tool traffic."""
    if isinstance(content, str):
        return content
    is_block = isinstance(content, dict) and content.keys() & {"type", "text"}
    if not (is_block or isinstance(content, list)):
        return text(content)
    blocks = [block if isinstance(block, dict) else {"text": block} for block in as_list(content)]
    # Anthropic and Bedrock cut a sentence into blocks around each citation.
    is_cited = any(
        (isinstance(block.get("citations"), list | bool) and block["citations"])
        or "citationsContent" in block
        for block in blocks
    )
    return ("" if is_cited else "\n").join(filter(None, map(_visible, blocks)))


def without_placeholders(content: str) -> str:
    """Return the words alone, unless there are none."""
    if " shown" not in content or not _PLACEHOLDER.search(content):
        return content
    return _PLACEHOLDER.sub("", content).removesuffix("\n") or content


def has_documents(content: str) -> bool:
    return _DOCUMENT in content


def documents_in(value: Any) -> list[str]:
    """Collect the text of the documents that are attached to messages."""
    if isinstance(value, list):
        return [found for entry in value for found in documents_in(entry)]
    if not isinstance(value, dict):
        return []
    if found := _document_text(value):
        return [found]
    return documents_in(content_blocks(first(value, "content", "parts", "kwargs", "data")))


def _is_block(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    if "type" in block:
        return bool(_BLOCK_TYPE.fullmatch(text(block["type"])))
    return len(block) == 1 and block.keys() <= _UNTYPED_KEYS


def _visible(block: Fields) -> str:
    if block.get("thought"):
        return ""
    if block.get("type") in TEXT_TYPES:
        if words := text(first(block, "text", "content", "refusal")):
            return words
        if inner := dig(block, "guardContent", "text") or dig(block, "citationsContent", "content"):
            return text_of(inner)
    return _DOCUMENT if _document_text(block) else _placeholder(block)


def _document_text(block: Fields) -> str:
    """Return the text of Anthropic's or Bedrock's document block, unless it is a PDF or a link."""
    if block.get("type") == "search_result":
        return text_of(block.get("content"))
    document = block if block.get("type") == "document" else block.get("document")
    if not isinstance(document, dict):
        return ""
    source = as_object(document.get("source"))
    is_text = source.get("type") == "text"
    return text_of(source.get("data") if is_text else first(source, "content", "text"))


def _placeholder(block: Fields) -> str:
    kind = text(block.get("type")) or next((key for key in _MEDIA_KEYS if block.get(key)), "")
    if kind not in _MEDIA_KEYS and (not _MEDIA.search(kind) or kind.endswith(("call", "result"))):
        return ""
    about = block.get(kind) if isinstance(block.get(kind), dict) else block
    media_type = first(as_object(about), "modality", "mime_type", "mimeType", "mediaType")
    named = re.search("image|audio|video|document", f"{kind} {text(media_type)}")
    return f"[{named[0] if named else 'file'} not shown]"
