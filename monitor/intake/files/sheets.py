"""Reads the sheets of an Excel workbook as lines of CSV, so that they are tables like any other."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time
from typing import Any, BinaryIO, NamedTuple

from monitor.errors import UsageError

ZIP = b"PK\3\4"
MAX_UNPACKED_BYTES = 256 * 1024 * 1024
_MOST_ROWS = 1_048_576  # Excel's own limit. A file can claim a row far below it.
_DAMAGED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
)


class Sheet(NamedTuple):
    name: str
    lines: Iterator[tuple[int, str]]
    """Each row that holds something, with its number."""


@contextmanager
def open_sheets(file: str, stream: BinaryIO) -> Iterator[list[Sheet]]:
    """Open a workbook. A formula gives the value that was last saved with it."""
    import openpyxl

    if not stream.seekable():
        stream = io.BytesIO(stream.read(MAX_UNPACKED_BYTES))
    with _as_usage_error(file):
        _check_archive(file, stream)
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    with closing(workbook):
        yield [Sheet(sheet.title, _lines(file, sheet)) for sheet in workbook.worksheets]


def _check_archive(file: str, stream: BinaryIO) -> None:
    """Check the sizes that the archive states. `zipfile` reads no more than those."""
    with zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
    if not any(part.filename.startswith("xl/") for part in parts):
        raise UsageError(
            f"{file} is a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx."
        )
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise UsageError(f"{file} unpacks to over 256 MiB. Save it as CSV.")


@contextmanager
def _as_usage_error(file: str) -> Iterator[None]:
    """Name the file for whatever openpyxl raises, and drop its remarks on styles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except _DAMAGED:
        raise UsageError(
            f"{file} is a damaged workbook or zip archive. Save it as CSV, or again as .xlsx."
        ) from None


def _lines(file: str, sheet: Any) -> Iterator[tuple[int, str]]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    rows = sheet.iter_rows(values_only=True)
    for number in range(1, _MOST_ROWS + 1):
        with _as_usage_error(file):
            row = next(rows, None)
        if row is None:
            return
        cells = [_text_of(value) for value in row]
        if any(cells):
            line = io.StringIO()
            csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(cells)
            yield number, line.getvalue()


def _text_of(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if value is None:
        return ""
    if isinstance(value, str):
        # Excel writes a carriage return as _x000D_.
        return str(unescape(value.replace("_x000D_\n", "\n"))).encode(errors="replace").decode()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value)
