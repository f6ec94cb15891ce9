"""Reads two outputs for one input, from one file or from two files joined by id."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import orjson

from monitor.errors import RecordError
from monitor.improving.cases import Case, LineError, read_cases, read_tasks
from monitor.improving.compare.pairwise import Winner
from monitor.improving.matching import match, unique_cases
from monitor.intake.reader import Intake
from monitor.messages import Record

_WINNERS: dict[str, Winner] = {"a": "a", "b": "b", "tie": "tie", "draw": "tie"}


@dataclass(frozen=True)
class Pair:
    line: int
    record: Record
    """Its output is A."""
    output_b: str
    winner: Winner | None = None
    """The file's own."""


async def read_pairs(
    file: str, intake: Intake, slice_by: Sequence[str] = ()
) -> AsyncIterator[Pair | LineError]:
    async for case in read_tasks(file, intake):
        if isinstance(case, LineError):
            yield case
            continue
        try:
            record = _with_slices(case, slice_by, _output(case, "output_a"))
            yield Pair(case.line, record, _output(case, "output_b"), _winner(case))
        except RecordError as error:
            yield LineError(file, case.line, error)


async def join_pairs(
    file_a: str, file_b: str, intake: Intake, slice_by: Sequence[str] = ()
) -> AsyncIterator[Pair | LineError]:
    cases_a, bad_lines_a = await unique_cases(file_a, read_cases(file_a, intake))
    for bad_line in bad_lines_a:
        yield bad_line
    cases_b, bad_lines_b = await unique_cases(file_b, read_cases(file_b, intake))
    for bad_line in bad_lines_b:
        yield bad_line
    partners = match([case.record for case in cases_a], [case.record for case in cases_b])
    for index, case in enumerate(cases_a):
        if index not in partners:
            yield _unpaired(file_a, case, file_b)
            continue
        other = cases_b[partners[index]]
        if other.record.input == case.record.input:
            record = _with_slices(case, slice_by, _shown(case.record))
            yield Pair(case.line, record, _shown(other.record))
        else:
            cause = (
                f"Line {other.line} of {file_b} has this id and another input."
                " Give each case the same id in both files."
            )
            yield LineError(file_a, case.line, RecordError("unpaired", cause))
    paired = set(partners.values())
    for index, case in enumerate(cases_b):
        if index not in paired:
            yield _unpaired(file_b, case, file_a)


def _shown(record: Record) -> str:
    """Join the output and the tool calls, since an agent's answer may be its calls alone."""
    calls = [f"[calls {call.name} with {call.arguments}]" for call in record.tool_calls]
    return "\n".join(filter(None, [record.output, *calls]))


def _unpaired(file: str, case: Case, other_file: str) -> LineError:
    error = RecordError(
        "unpaired", f"{other_file} has none with this id. Add the case there, or remove it here."
    )
    return LineError(file, case.line, error)


def _with_slices(case: Case, slice_by: Sequence[str], output: str) -> Record:
    tags = dict(case.record.tags)
    for name in slice_by:
        value = case.fields.get(name.lower().replace(" ", "_"))
        if value not in (None, ""):
            tags[name] = str(value)
    update: dict[str, object] = {
        "tags": tags,
        "output": output,
        "tool_calls": [],
        "logged_output": None,
    }
    return case.record.model_copy(update=update)


def _output(case: Case, name: str) -> str:
    value = case.fields.get(name)
    if value is None:
        cause = f"There is no `{name}` here. A pair has input, output_a and output_b."
        raise RecordError("no_output", cause)
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _winner(case: Case) -> Winner | None:
    value = case.fields.get("winner")
    name = "" if value is None else str(value).strip().lower()
    name = name.removeprefix("model_").removeprefix("output_")
    if name and name not in _WINNERS:
        raise RecordError("invalid", "`winner` must be a, b or tie, or be left empty.")
    return _WINNERS.get(name)
