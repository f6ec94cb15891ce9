"""Text that both databases accept. PostgreSQL refuses NUL, and UTF-8 has no half surrogates."""

from monitor.common.text import UNSTORABLE, clean
from monitor.messages import Message, stable_id

_LONGEST_KEY = 200


def key(text: str) -> str:
    """Make a text fit for an index, and still unique. The key of a key is itself."""
    if len(text) <= _LONGEST_KEY and not UNSTORABLE.search(text):
        return text
    return f"{clean(text[:100])}…{stable_id(ascii(text))}"


def as_json(message: Message) -> str:
    try:
        return message.model_dump_json()
    except ValueError:
        return message.model_validate(clean(message.model_dump())).model_dump_json()
