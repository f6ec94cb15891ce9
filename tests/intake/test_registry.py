import io
import json
import uuid
from datetime import UTC, datetime

import fastavro
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from monitor.errors import RecordError, Unreachable
from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings
from tests.intake.helpers import one, read
from tests.support.basics import free_port

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
GUID = uuid.UUID(int=9)
REPLY = {"type": "record", "name": "Reply", "fields": [{"name": "text", "type": "string"}]}

ROLE = {"type": "enum", "name": "Role", "symbols": ["a_role_with_a_long_name" * 9]}
EMPTY = {"type": "record", "name": "Empty", "fields": []}
LINK = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
EVERY_TYPE = {
    "prompt": ("string", "Q"),
    "flag": ("boolean", True),
    "sizes": ({"type": "map", "values": ["null", "int", "double"]}, {"a": None, "b": -3, "c": 0.5}),
    "embedding": ({"type": "array", "items": "float"}, [0.5] * 70),
    "hash": ({"type": "fixed", "name": "Hash", "size": 3}, b"abc"),
    "hashes": ({"type": "array", "items": "Hash"}, [b"def"]),
    "raw": ({"type": "bytes"}, b"\xff"),
    "speaker": (ROLE, ROLE["symbols"][0]),
    "chain": (LINK, {"next": {"next": None}}),
    "response": ("string", "A"),
}
SCHEMAS = {
    10: {"type": "array", "items": "null"},
    11: {"type": "array", "items": EMPTY},
    12: {"type": "array", "items": ROLE},
    13: LINK,
    14: "string",
    15: EMPTY | {"fields": [{"name": name, "type": it[0]} for name, it in EVERY_TYPE.items()]},
}


def encoded(schema, value):
    fastavro.schemaless_writer(out := io.BytesIO(), schema, value)
    return out.getvalue()


def call_schema(reply):
    time = {"type": "long", "logicalType": "timestamp-millis"}
    fields = {"prompt": ["null", "string"], "response": reply, "timestamp": time}
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": "Call", "fields": listed}


def payload():
    call = {"prompt": "Q", "response": {"text": "A"}, "timestamp": NOON}
    return encoded(call_schema(REPLY), call)


@pytest.fixture
async def registry():
    references = [{"name": "Reply", "subject": "reply", "version": 1}]
    call = {"schema": json.dumps(call_schema("Reply")), "references": references}
    entries = {
        "/schemas/ids/7": call,
        f"/schemas/guids/{GUID}": call,
        "/schemas/ids/8": {"schema": "", "schemaType": "PROTOBUF"},
        "/subjects/reply/versions/1": {"schema": json.dumps(REPLY)},
    } | {f"/schemas/ids/{id}": {"schema": json.dumps(schema)} for id, schema in SCHEMAS.items()}

    async def answer(request):
        if request.headers.get("Authorization") != "Basic dTpw":
            return web.Response(status=401)
        entry = entries.pop(request.path, None)  # Once each, so a missing cache shows.
        return web.json_response(entry or {"error_code": 40403}, status=200 if entry else 404)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with Server(app) as server:
        yield {"url": str(server.make_url("/")), "username": "u", "password": "p"}


async def test_avro_is_read_and_its_schema_fetched_once(registry):
    intake = Intake(IntakeSettings(schema_registry=registry))
    for _ in range(2):
        (record,) = (await intake.read(b"\0\0\0\0\7" + payload(), place="t")).records
        assert (record.input, record.output, record.timestamp) == ("Q", "A", NOON)
    await intake.aclose()


async def test_the_schema_may_be_named_in_a_header(registry):
    headers = [("__value_schema_id", b"\1" + GUID.bytes)]
    assert (await one(payload(), headers, schema_registry=registry)).output == "A"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b"\0\0\0\0\6x", "has no schemas/ids/6"),
        (b"\0\0\0\0\x08x", "Protobuf"),
        (b"\0\0\0\0\7" + payload()[:-3], "doesn't fit"),
    ],
)
async def test_a_fault_of_the_message_is_a_dead_letter(registry, value, words):
    with pytest.raises(RecordError, match=words):
        await read(value, schema_registry=registry)


async def test_a_fault_of_the_registry_is_waited_for(registry):
    value = b"\0\0\0\0\7" + payload()
    with pytest.raises(Unreachable, match="username and password"):
        await read(value, schema_registry=registry | {"password": "wrong"})
    with pytest.raises(Unreachable, match="can't be reached"):
        await read(value, schema_registry={"url": f"http://127.0.0.1:{free_port()}"})
    with pytest.raises(RecordError, match=r"Set intake\.schema_registry\.url"):
        await read(value)


@pytest.mark.parametrize(
    ("id", "data", "words"),
    [
        (10, encoded("long", 2**60) + b"\0", "intake.max_values"),
        (11, encoded("long", -(2**60)) + b"\0\0", "intake.max_values"),
        (12, encoded("long", 9000) + bytes(9001), "intake.max_unpacked_bytes"),
        (13, b"\2" * 500_000 + b"\0", "levels deep"),
        (14, encoded("string", "\0" * 200_000), "intake.max_unpacked_bytes"),
    ],
    ids=["nulls", "empty records", "symbols", "a linked list", "control characters"],
)
async def test_avro_that_would_grow_past_a_limit_is_refused_unread(
    registry, monkeypatch, id, data, words
):
    monkeypatch.delattr(fastavro, "schemaless_reader")
    limits = {"max_values": 10_000, "max_unpacked_bytes": 1_000_000}
    with pytest.raises(RecordError, match=words):
        await read(id.to_bytes(5) + data, schema_registry=registry, **limits)


async def test_every_avro_type_is_measured_and_read(registry):
    data = encoded(SCHEMAS[15], {name: it[1] for name, it in EVERY_TYPE.items()})
    record = await one((15).to_bytes(5) + data, schema_registry=registry)
    assert (record.input, record.output) == ("Q", "A")
