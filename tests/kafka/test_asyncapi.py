import json
from typing import get_args

import jsonschema

from docs.build_reference import asyncapi_file
from monitor.kafka.settings import ExtraTopic, OwnTopic
from tests.support.basics import ROOT, make_result

STORED = ROOT / "config/asyncapi.json"


def test_the_document_is_current():
    assert STORED.read_text() == asyncapi_file(), "Run: python -m docs.build_reference"


def test_it_names_every_topic_and_its_schema_fits_what_is_published():
    document = json.loads(STORED.read_text())
    addresses = {channel["address"] for channel in document["channels"].values()}
    assert addresses == {f"monitor.{name}" for name in get_args(OwnTopic) + get_args(ExtraTopic)}
    payload = document["components"]["messages"]["results:Message"]["payload"]
    schema = jsonschema.Draft7Validator(payload | {"components": document["components"]})
    assert schema.is_valid(make_result().model_dump(mode="json"))
    assert not schema.is_valid({"id": "no record"})
