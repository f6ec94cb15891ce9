"""Chooses the key for a model server, so that no provider's key goes to another host."""

import os
import re
from pathlib import Path

from monitor.common.logging import log
from monitor.errors import UsageError
from monitor.llm.settings import ModelSettings, default_base_url, origin_of

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}
_ISSUED_BY_OPENAI = re.compile("^sk-(proj|svcacct|admin)-|T3BlbkFJ")


def key_for(settings: ModelSettings, section: str) -> str:
    """Return the bearer token for the server, or "" if it gets none."""
    if settings.api_key_file:
        return read_key_file(settings.api_key_file, section)
    if settings.api_key and (given := settings.api_key.get_secret_value().strip()):
        return given
    exported = os.environ.get("OPENAI_API_KEY", "").strip()
    if not exported or has_key_header(settings):
        return ""
    elsewhere = origin_of(settings.url) != origin_of(default_base_url())
    if elsewhere and (settings.exported_key_is_taken or _ISSUED_BY_OPENAI.search(exported)):
        log.info(
            "OPENAI_API_KEY is another server's key, so it is not sent",
            fix=f"If this server needs it, set {section}.api_key: ${{OPENAI_API_KEY}}",
        )
        return ""
    return exported


def has_key_header(settings: ModelSettings) -> bool:
    return any(name.lower() in _KEY_HEADERS for name in settings.headers)


def read_key_file(path: Path, section: str) -> str:
    try:
        key = path.read_text(errors="replace").strip()
    except OSError as error:
        raise UsageError(
            f"{section}.api_key_file: can't read {path} ({error.strerror}). Check the path and the"
            " file's permissions."
        ) from None
    if not key or not fits_a_header(key):
        raise UsageError(f"{section}.api_key_file: {path} must hold the key alone, on one line.")
    return key


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()
