"""Workbooks, tables with no header, and files that only look like JSON."""

import zipfile
from datetime import UTC, datetime

import openpyxl
import pytest

from monitor.errors import UsageError
from monitor.intake.files import sheets
from monitor.intake.files.rows import read_rows
from tests.intake.helpers import entries_in, records_in


def workbook(path, **rows_by_sheet):
    book = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


async def test_a_sheet_keeps_its_dates_numbers_and_lines_below_a_title(tmp_path):
    when = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)
    rows = [
        ["Support log, March"],
        [],
        [None, "ID", "Timestamp", "Question", "Answer"],
        [None, 7, when.replace(tzinfo=None), 'Is it "6,5"?', "No.\n{It is not.}"],
        [],
        [None, "008", None, "How much?", 0.1 + 0.2],
    ]
    entries = await entries_in(workbook(tmp_path / "a.xlsx", Log=rows))
    assert [entry.line for entry in entries] == [4, 6]
    assert [
        (e.record.id, e.record.timestamp, e.record.input, e.record.output) for e in entries
    ] == [
        ("7", when, 'Is it "6,5"?', "No.\n{It is not.}"),
        ("008", None, "How much?", "0.3"),
    ]


async def test_every_sheet_of_exchanges_is_read_and_a_summary_is_not(tmp_path):
    log = [["question", "answer"], ["Q", "A"]]
    odd = [["k1", "k2"], ["Can I pay by card?", "Yes, you can."]]
    summary = [["measure", "value"], ["passed", 0.5]]
    path = workbook(tmp_path / "a.xlsx", Summary=summary, May=log, June=log, July=odd)
    may, june, july = await entries_in(path)
    assert (may.record.id, june.record.id) == ("a.xlsx:May:2", "a.xlsx:June:2")
    assert str(july.problem).startswith("In the sheet July: No input")


async def test_a_workbook_that_is_too_large_or_damaged_is_refused(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", Log=[["question", "answer"], ["Q", "A"]])
    cut = tmp_path / "cut.xlsx"
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(cut, "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[: -200 if "sheet2" in name else None])
    with pytest.raises(UsageError, match="damaged"):
        await records_in(cut)
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UsageError, match="unpacks to over"):
        await records_in(path)


def test_a_table_with_no_header_keeps_its_first_row(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        '2026-03-04 09:30,can I pay by card,"Yes,\nyou can."\n2026-03-05 10:00,hi,Hello\n'
    )
    assert [row.value["column_3"] for row in read_rows(str(path))] == ["Yes,\nyou can.", "Hello"]


async def test_python_dicts_are_named_as_the_cause(tmp_path):
    path = tmp_path / "a.log"
    path.write_text(f"{ {'input': 'Q', 'output': None} }\n" * 3)
    problems = [str(entry.problem) for entry in await entries_in(path)]
    assert len(problems) == 3
    assert all("Python dict" in problem and "cut" not in problem for problem in problems)


@pytest.mark.parametrize("line", ["// The log of March", "```json", '{"input": "Why?",}'])
def test_loose_json_is_not_blamed_on_a_cut(tmp_path, line):
    (path := tmp_path / "a.jsonl").write_text(f'{line}\n{{"input": "Why?", "output": "So."}}\n')
    assert "Leave out comments" in str(next(read_rows(str(path))).problem)
