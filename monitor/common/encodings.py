"""Tells how a file or a message is encoded, since Windows programs seldom write plain UTF-8."""

import codecs
import re


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    data = error.object
    start = error.start
    if re.fullmatch(rb"\xed[\xa0-\xbf][\x80-\xbf]", data[start : start + 3]):
        return "\ufffd", start + 3  # Half of a surrogate pair.
    return data[start : error.end].decode("cp1252", errors="replace"), error.end


_WINDOWS_1252 = "monitor.windows_1252"
codecs.register_error(_WINDOWS_1252, _as_windows_1252)


def encoding_of(start: bytes) -> tuple[str, str]:
    """Choose the codec and error handler from the first bytes, which are taken to be ASCII."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32", "replace"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16", "replace"
    if re.match(rb"[^\0]\0[^\0]\0|\0[^\0]\0[^\0]", start):
        return "utf-16-le" if start[0] else "utf-16-be", "replace"
    return "utf-8-sig", _WINDOWS_1252
