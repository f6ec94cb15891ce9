"""A replay reads logs of calls that an earlier release sealed."""

import json
from pathlib import Path

from monitor.llm.seal import Seal
from monitor.messages import Record
from monitor.state.rows import SealSecret


def test_a_stored_secret_still_recognises_the_calls_that_it_sealed():
    sample = json.loads((Path(__file__).parent / "v1/sealed-call.json").read_bytes())
    record = Record(input=None, output="{}", messages=sample["messages"])
    seal = Seal()
    assert not seal.is_own_call(record)
    seal.add_secret(SealSecret.model_validate(sample["row"]).secret)
    assert seal.is_own_call(record)
