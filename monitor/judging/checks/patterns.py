"""Runs a user's regular expression on logged text without letting it stall the process."""

import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from monitor.common.patterns import compile_pattern

_CPU_SECONDS = 1.0
# RE2's classes know only ASCII, and it reads a few forms differently without a complaint.
_UNICODE_AWARE = re.compile(r"\\[bdswBDSW]|\(\?\w*i")
_BEYOND_ASCII = re.compile(r"[^ -~\t\n\r\f](?<=[\w\s])")
_READ_DIFFERENTLY = re.compile(r"\{,|\[:|\\B")


def find(pattern: re.Pattern[str], text: str) -> int | None:
    """Return where Python's `search` first matches, using linear-time RE2 where it agrees."""
    linear = _linear(pattern.pattern)
    if linear and _engines_agree(pattern.pattern, text):
        with suppress(UnicodeEncodeError):
            return _start_of(linear.search(text))
    with time_limit():
        return _start_of(pattern.search(text))


def _engines_agree(source: str, text: str) -> bool:
    if "$" in source and text.endswith("\n"):
        return False
    return not (_UNICODE_AWARE.search(source) and _BEYOND_ASCII.search(text))


def _start_of(match: Any) -> int | None:
    return int(match.start()) if match else None


@cache
def _linear(source: str) -> Any:
    with suppress(ValueError):
        return None if _READ_DIFFERENTLY.search(source) else compile_pattern(source)
    return None


@contextmanager
def time_limit() -> Iterator[None]:
    """Raise TimeoutError after a CPU-second. It needs a signal, so only the main thread has it."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGVTALRM, _time_is_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def _time_is_up(*_: object) -> None:
    raise TimeoutError
