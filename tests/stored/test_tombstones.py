"""Tombstones stay for good, so the same ids must give the same hashes in every release."""

from pathlib import Path

from monitor.privacy.pseudonyms import hashed_id
from monitor.privacy.tombstones import Scope, Tombstones
from monitor.state.forgotten import TombstonePage
from tests.support.basics import make_record

SAMPLE = Path(__file__).parent / "v1" / "tombstones.json"


def test_a_stored_page_still_keeps_its_user_out():
    tombstones = Tombstones(TombstonePage.model_validate_json(SAMPLE.read_text()).hashes)
    hers = [{"user_id": "ann"}, {"user_id": hashed_id("ann")}, {"session_id": "s-1"}]
    assert all(tombstones.covers(make_record(**ids)) for ids in hers)
    assert not tombstones.covers(make_record(user_id="bob", session_id="s-1"))
    assert tombstones.has_result("result-1") and tombstones.has(Scope.RECORD, "r-1")
