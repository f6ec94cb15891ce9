"""Detects what is particular to Gemini. Its candidates are read as OpenAI's choices are."""

from monitor.intake.values import Fields


def is_adk_event(body: Fields) -> bool:
    content = body.get("content")
    return isinstance(content, dict) and content.get("role") == "model" and "parts" in content


def is_blocked(body: Fields) -> bool:
    """Detect the verdict on a prompt, which stands in place of the candidates."""
    return "promptFeedback" in body or "prompt_feedback" in body


def is_fragment(chunk: Fields) -> bool:
    return "candidates" in chunk
