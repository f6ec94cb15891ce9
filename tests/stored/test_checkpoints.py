"""A checkpoint of any version opens whole, or not at all."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel

from monitor.watching.checkpoint_schema import Checkpoint
from monitor.watching.checkpoints import VERSION, merge, pack, unpack
from tests.stored.test_formats import holds

SAMPLES = {n: (Path(__file__).parent / f"v{n}/checkpoint.bin") for n in range(1, VERSION + 1)}
# Their keys are data, such as the names of signals, rather than the names of fields.
MAPPINGS = {"ids", "drifts", "slices", "series", "values", "recent", "excess", "spreads", "trust"}
MAPPINGS |= {"records", "counted", "episodes", "open", "settled", "history", "senders", "copies"}
# These hold messages, which have versions of their own, or no fields at all.
OPAQUE = {"alert", "adopted", "counted", "batch"}


def decoded(checkpoint):
    return json.loads(zlib.decompress(checkpoint[2:]))


def places(node, path=()):
    """Yield each field as its object and its name, with a path that repeats for its like."""
    if isinstance(node, list):
        for item in node:
            yield from places(item, path)
    elif isinstance(node, dict):
        for name, value in node.items():
            yield (*path, name), (node, name)
            if name in MAPPINGS and isinstance(value, dict):
                value = list(value.values())
            if name not in OPAQUE:
                yield from places(value, (*path, name))


@pytest.mark.parametrize("version", SAMPLES)
def test_dropping_or_renaming_any_field_is_noticed(version):
    def opens():
        return unpack(b"%d:%b" % (version, zlib.compress(json.dumps(stored).encode(), 1)))

    stored = decoded(SAMPLES[version].read_bytes())
    found = dict(places(stored))
    assert opens() and len(found) > 80
    for path, (node, name) in found.items():
        value = node.pop(name)
        assert opens() is None, f"dropped {path}"
        node["renamed"] = value
        assert opens() is None, f"renamed {path}"
        node[name] = node.pop("renamed")


def test_version_1_is_migrated_with_every_value():
    [old] = decoded(checkpoint := SAMPLES[1].read_bytes())
    new = decoded(pack(unpack(checkpoint)))
    assert new["incidents"].pop("adopted") == []
    new["pulse"], new["window"]["seen"] = new.pop("liveness"), new["window"].pop("observations")
    assert holds(new, old)


def test_version_2_is_read_and_written_with_every_value():
    checkpoint = SAMPLES[2].read_bytes()
    assert holds(decoded(pack(unpack(checkpoint))), decoded(checkpoint))


def test_every_field_in_memory_is_stored():
    def compare(memory, stored):
        if is_dataclass(memory):
            names = {field.name for field in fields(memory)}
            assert isinstance(stored, BaseModel) and names == set(type(stored).model_fields)
            seen.add(type(memory))
            for name in names:
                compare(getattr(memory, name), getattr(stored, name))
        elif isinstance(memory, Mapping):
            compare(list(memory.values()), list(stored.values()))
        elif isinstance(memory, list | tuple):
            for pair in zip(memory, stored, strict=True):
                compare(*pair)

    app, seen = unpack(SAMPLES[VERSION].read_bytes()), set()
    compare(app, Checkpoint.model_validate(app, from_attributes=True))
    assert len(seen) == 28, "The sample must hold every class that an app is made of."


@pytest.mark.parametrize("order", [list, reversed])
def test_the_state_that_is_further_on_wins_and_no_alert_id_is_used_again(order):
    behind, ahead = (unpack(SAMPLES[1].read_bytes()) for _ in range(2))
    ahead.offset += 1
    behind.liveness.episodes["no_traffic"] = 7
    merged = merge(*order([behind, ahead]))
    assert (merged.offset, merged.liveness.episodes["no_traffic"]) == (behind.offset + 1, 7)
