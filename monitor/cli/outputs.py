"""Writes a command's output files without destroying anything that the user wants to keep."""
# ruff: noqa: PTH110, PTH112, PTH113  Path's own tests raise for a name that is too long.

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from monitor.errors import UsageError


def check_paths(
    inputs: Sequence[str | Path | None], outputs: Sequence[Path | None], settings: Iterable[Path]
) -> None:
    """Refuse an output that can't be written or would replace an input, before any paid call.

    `settings` are the config and the files that it names.
    """
    if inputs.count("-") > 1:
        raise UsageError("Only one file can come from stdin. Name the other by its path.")
    taken = [_identity(Path(file)) for file in inputs if file and file != "-"]
    unnamed = list(settings)
    if "-" in inputs:
        unnamed.append(Path("/dev/stdin"))
    kept = [_identity(file) for file in unnamed if os.path.isfile(file)]
    for path in outputs:
        if path is None or str(path) == "-":
            continue
        if _identity(path) in (*taken, *kept):
            why = "named twice" if _identity(path) in taken else "also an input"
            raise UsageError(f"{path} is {why}, and would be lost. Write to another file.")
        if not os.path.isdir(path.parent):
            raise UsageError(f"Can't write {path}: its folder doesn't exist. Create it first.")
        writable = os.access(path if os.path.exists(path) else path.parent, os.W_OK)
        if os.path.isdir(path) or not writable:
            raise UsageError(f"Can't write {path}: it is a folder, or read-only. Name another.")
        taken.append(_identity(path))


def _identity(path: Path) -> object:
    """Identify a file by its inode where it has one, so that every link to it compares equal."""
    is_file = os.path.isfile(path)
    return (path.stat().st_dev, path.stat().st_ino) if is_file else os.path.realpath(path)


@contextmanager
def json_lines(path: Path | None, *, stdout: bool = True) -> Iterator[Callable[[BaseModel], None]]:
    """Yield a function that writes one message a line, at once, so that a stop loses none.

    With no path the lines go to stdout, or nowhere if `stdout` is False.
    """
    with _lazy_output(path if path or stdout else Path(os.devnull)) as write:
        yield lambda message: write(message.model_dump_json().encode() + b"\n")


def write_text(path: Path | None, text: str) -> None:
    """Write a whole report to `path`, or to stdout."""
    with _lazy_output(path) as write:
        write(text.encode())


@contextmanager
def _lazy_output(path: Path | None) -> Iterator[Callable[[bytes], None]]:
    """Open the file at the first write, so that an earlier error leaves the old file as it was."""
    stdout = sys.stdout.buffer  # Taken now, because FileRun redirects it.

    @cache
    def file() -> BinaryIO:
        try:
            return stack.enter_context(path.open("wb")) if path and str(path) != "-" else stdout
        except OSError as error:
            raise UsageError(
                f"Can't write {path}: {error.strerror}. Choose another path."
            ) from None

    def write(data: bytes) -> None:
        file().write(data)
        file().flush()

    with ExitStack() as stack:
        yield write
        file()  # A run that ends with nothing to write must not leave old lines behind.
