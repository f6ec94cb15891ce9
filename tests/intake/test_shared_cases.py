import base64
import json

import pytest

from monitor.intake.files.rows import read_entries
from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings
from tests.support.basics import shared


async def test_every_public_format_case_reads_right():
    cases = [json.loads(line) for line in shared("formats/cases.jsonl").read_text().splitlines()]
    assert len(cases) >= 40
    for case in cases:
        encoded = case.get("message_base64")
        value = base64.b64decode(encoded) if encoded else json.dumps(case["message"]).encode()
        reading = await Intake(IntakeSettings(unit="call")).read(value, place="t:0:0")
        read = [
            record.model_dump() | {"tool_calls": [call.name for call in record.tool_calls]}
            for record in reading.records
        ]
        assert len(read) == len(case["expect"]), case["name"]
        for found, expected in zip(read, case["expect"], strict=True):
            assert {name: found[name] for name in expected} == expected, case["name"]
        assert len({found["id"] for found in read}) == len(read)
        assert read or reading.skips
        assert not reading.problems


@pytest.mark.parametrize("name", ["begin_wow", "llm_rubric", "llmbar_rated", "nq301", "qags"])
async def test_public_data_reads_as_it_is(name):
    path = shared(f"data/{name}.jsonl")
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    entries = [entry async for entry in read_entries(str(path), Intake(IntakeSettings()))]
    for row, entry in zip(rows, entries, strict=True):
        record = entry.record.model_dump()
        assert {key: record[key] for key in row if key in record} == {
            key: row[key] for key in row if key in record
        }
        assert entry.fields["label"] == row["label"]
