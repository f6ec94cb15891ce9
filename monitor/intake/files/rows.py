"""Reads log files as people save them. A bad line is reported by number, and the rest is read."""

import asyncio
import gzip
import io
import re
import sys
import threading
import zlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from monitor.common.concurrency import cancel, in_daemon_thread
from monitor.common.text import encoding_of
from monitor.errors import RecordError, UsageError
from monitor.intake.decoding.message import GZIP
from monitor.intake.files.jsonlines import MAX_DOCUMENT_CHARS, Parsed, json_values
from monitor.intake.files.runs import EndedRun, OpenRuns
from monitor.intake.files.tables import Header, header_in, repeated_name, table_rows
from monitor.intake.parsed import unrecognised
from monitor.intake.reader import Intake
from monitor.intake.skips import SkipReason, skipped
from monitor.intake.traces import RepeatedRecords
from monitor.intake.values import Fields
from monitor.messages import Record

M = TypeVar("M", bound=BaseModel)
_LINES_ABOVE_HEADER = 50  # A table's header is looked for this far down, below any title.
_SAMPLE_BYTES = 1 << 20  # The encoding is told from this much of a file's start.
_ROWS_AHEAD = 256  # Rows read before the event loop must get a turn.
_STARTS_JSON = re.compile(r"""\s*(?:\{\s*(?:["'}]|$)|\[\s*(?:[\[{\]]|[\d.]+\s*,\s*\{|$)|"\{\\")""")
_OTHER_KINDS = {
    b"PK\3\4": "a spreadsheet or zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"PAR1": "Parquet",
    b"Obj\1": "an Avro container",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


@dataclass(frozen=True)
class FileRow:
    line: int
    place: str
    """The file's name, without its folder, and the line: the same on every machine."""
    fields: Fields | None
    """An object's or a row's fields, with names in lower case and `_` for a space."""
    problem: RecordError | None
    value: Any = None
    """As it was written: any JSON value, or the bytes of a .bin file."""
    size: int = 0


@dataclass(frozen=True)
class Entry:
    """Holds either a record or a problem from a file. A `Skipped` problem is not an error."""

    line: int
    fields: Fields | None
    record: Record | None
    problem: RecordError | None
    format: str | None = None


def read_rows(file: str) -> Iterator[FileRow]:
    """Yield the rows of a file, or of stdin for "-". Raises UsageError if none can be read."""
    name = "stdin" if file == "-" else Path(file).name.removesuffix(".gz")
    name = name.encode(errors="replace").decode()
    for line, on_this_line in groupby(_values(file), key=lambda parsed: parsed[0]):
        for index, (_, value, size) in enumerate(on_this_line):
            place = f"{name}:{line}#{index}" if index else f"{name}:{line}"
            if isinstance(value, RecordError):
                yield FileRow(line, place, None, value)
            elif isinstance(value, dict):
                fields = {
                    key.strip().lower().replace(" ", "_"): item for key, item in value.items()
                }
                yield FileRow(line, place, fields, None, value, size)
            else:
                yield FileRow(line, place, None, unrecognised(value), value, size)


async def read_entries(file: str, intake: Intake) -> AsyncIterator[Entry]:
    """Yield a file's records and problems in its order, except that joined runs come last."""
    runs = OpenRuns()
    repeats = RepeatedRecords()
    async for row in _rows_without_blocking(file):
        try:
            if row.value is None and row.problem:
                raise row.problem
            intake.check_size(row.size)
            if isinstance(row.value, bytes):
                reading = await intake.read(row.value, place=row.place)
            else:
                reading = intake.read_parsed(row.value, place=row.place)
        except RecordError as problem:
            yield Entry(row.line, row.fields, None, problem)
            continue
        for record in reading.records:
            if reading.format != "native" and repeats.is_repeat(record):
                yield Entry(row.line, row.fields, None, skipped(SkipReason.REPEAT), reading.format)
            else:
                yield Entry(row.line, row.fields, record, None, reading.format)
        skips = map(skipped, reading.skips)
        for other in (*skips, *reading.problems):
            yield Entry(row.line, row.fields, None, other, reading.format)
        for run in runs.add(reading.steps, row.line, reading.format):
            yield _run_entry(run)
    for count, run in enumerate(runs.finish(), 1):
        yield _run_entry(run)
        if count % _ROWS_AHEAD == 0:
            await asyncio.sleep(0)


def _run_entry(run: EndedRun) -> Entry:
    if isinstance(run.outcome, Record):
        return Entry(run.line, None, run.outcome, None, run.format)
    return Entry(run.line, None, None, run.outcome, run.format)


def read_messages(file: str, model: type[M]) -> Iterator[tuple[int, M | RecordError]]:
    """Yield each line's number with its Result or other message, or with the line's error."""
    for line, value, _ in _values(file):
        try:
            yield line, value if isinstance(value, RecordError) else model.model_validate(value)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            where = ".".join(map(str, error["loc"]))[:80] or "the line"
            problem = f"It is not a {model.__name__}: {where}: {error['msg']}."
            yield line, RecordError("malformed", problem)


async def _rows_without_blocking(file: str) -> AsyncIterator[FileRow]:
    """Yield the rows. A daemon thread reads a pipe, so that it blocks neither loop nor exit."""
    if file != "-" and Path(file).is_file():  # noqa: ASYNC240
        for count, row in enumerate(read_rows(file), 1):
            yield row
            if count % _ROWS_AHEAD == 0:
                await asyncio.sleep(0)
        return
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[FileRow | None] = asyncio.Queue()
    slots = threading.Semaphore(_ROWS_AHEAD)

    def produce() -> None:
        for row in read_rows(file):
            slots.acquire()
            loop.call_soon_threadsafe(queue.put_nowait, row)

    producer = in_daemon_thread(produce)
    producer.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while item := await queue.get():
            slots.release()
            yield item
        await producer
    finally:
        await cancel(producer)


def _values(file: str) -> Iterator[Parsed]:
    line = 0
    try:
        # Not sys.stdin itself: Python can't exit while a thread holds its lock.
        source = sys.stdin.fileno() if file == "-" else file
        with open(source, "rb", _SAMPLE_BYTES, closefd=file != "-") as raw:
            if file.lower().removesuffix(".gz").endswith((".bin", ".pb")):
                data = raw.read(MAX_DOCUMENT_CHARS)
                yield 1, data, len(data)
                return
            stream: Any = raw
            if stream.peek(2).startswith(GZIP):
                stream = gzip.GzipFile(fileobj=raw)
            for parsed in _text_values(file, _lines(file, stream)):
                line = parsed[0]
                yield parsed
    except (EOFError, zlib.error, gzip.BadGzipFile):
        if not line:
            raise UsageError(f"{file}: its gzip data is damaged. Copy it again.") from None
        yield line + 1, RecordError("invalid_gzip", "The gzip data breaks off. Copy it again."), 0
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}. Check the path.") from None


def _lines(file: str, stream: Any) -> Iterator[tuple[int, str]]:
    start = stream.peek(_SAMPLE_BYTES)
    if kind := _OTHER_KINDS.get(start[:4]):
        raise UsageError(f"{file} is {kind}. Save it as CSV or JSON Lines.")
    with io.TextIOWrapper(stream, encoding_of(start), errors="replace") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(MAX_DOCUMENT_CHARS), ""), 1):
            if len(line) == MAX_DOCUMENT_CHARS:
                raise UsageError(f"{file}, line {number} is over 256 MiB. Write one record a line.")
            # Files joined with `cat` keep their byte-order marks, and DOS ends one with Ctrl-Z.
            yield number, line.lstrip("\ufeff\x1a")


def _text_values(file: str, lines: Iterator[tuple[int, str]]) -> Iterator[Parsed]:
    """Parse JSON or a table. The content decides, since stdin has no name and names mislead."""
    suffix = Path(file.lower().removesuffix(".gz")).suffix
    top: list[tuple[int, str]] = []
    best: Header | None = None
    for number, line in lines:
        if not (top or line.strip()):
            continue
        top.append((number, line))
        if _STARTS_JSON.match(line) and not (best and suffix in (".csv", ".tsv")):
            return json_values(chain(top, lines))
        header = header_in(number, line)
        if header and (best is None or header.rank > best.rank):
            best = header
        if (best and best.is_sure) or len(top) > _LINES_ABOVE_HEADER:
            break
    if not top or (
        suffix in (".json", ".jsonl", ".ndjson", ".log") and not (best and best.is_sure)
    ):
        return json_values(chain(top, lines))
    if best is None:
        raise UsageError(
            f"{file} is neither JSON nor a table with a header such as input,output."
            " A raw Kafka message needs a name that ends in .bin."
        )
    if name := repeated_name(best):
        raise UsageError(f"{file}, line {best.line}: two columns are called {name}. Rename one.")
    below = [entry for entry in top if entry[0] > best.line]
    padded = f"{best.delimiter} " in dict(top)[best.line]
    return table_rows(best, padded, chain(below, lines))
