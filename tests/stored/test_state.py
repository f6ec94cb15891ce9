"""The rows that version 0.1 put on the state topic open as typed tables."""

import asyncio
import json
import struct
from base64 import b64encode
from hashlib import blake2b
from pathlib import Path

from monitor.common.concurrency import cancel
from monitor.kafka.bus import Bus
from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.kafka.settings import KafkaSettings
from monitor.pipeline.closed_runs import ClosedRuns
from monitor.state.tables import State
from monitor.worker.score.conversations.judged import JudgedSessions

V1 = Path(__file__).parent / "v1"
AT = "2026-12-25T07:48:16Z"


def note(offset=0, metadata=""):
    return {"schema_version": 1, "at": AT, "offset": offset, "metadata": metadata}


def digest(id):
    return blake2b(id.encode(), digest_size=8).digest()


def sessions_page(serial, offset):
    return struct.pack(">BQ8sqqq", 1, serial, digest("support\ns-1"), offset, 1000, 3)


MOVED = {
    "canaries": note(),
    "runs/group/input/0/0": note(9, b64encode(digest("t-1") + digest("t-2")).decode()),
    "checkpoint/sessions/v1/0/511": sessions_page(511, 40),
    "checkpoint/sessions/v1/0/0": sessions_page(512, 41),
    "checkpoint/themes/v1/scope/sup/port": (V1 / "themes.json").read_bytes(),
    "checkpoint/looks/v1/support": (V1 / "looks.jsonl").read_bytes(),
    "checkpoint/looks/v1/damaged": b"{",
}
KEPT = {
    "accept/alert-1": note(),
    "receiver/slack": note(),
    "first-start/group/input/0": note(7),
    "replay/job/0": note(102, "1:102:"),
    "part/message": note(4),
    "silence/scope": (V1 / "silences.jsonl").read_bytes(),
}


async def opened(bus):
    state = State(bus)
    following = asyncio.create_task(state.follow())
    await state.caught_up.wait()
    await cancel(following)
    return state


async def test_every_row_opens_and_the_old_keys_go_once(embedded):
    embedded.create(topic := embedded.topic("state"))
    for key, value in (MOVED | KEPT).items():
        embedded.send([value], topic, key=key, partition=0)
    async with Bus(KafkaSettings(**embedded.settings)) as bus:
        await opened(bus)
        written = len(embedded.messages("state"))
        state = await opened(bus)
    assert len(embedded.messages("state")) == written
    newest = {each.key().decode(): each.value() for each in embedded.messages("state")}
    assert [key for key in MOVED if newest[key] is not None] == []

    closed = ClosedRuns(state.closed_runs, "group/input/0", OffsetTracker(Commit(0)))
    await closed.load(afresh=False)
    assert [trace in closed for trace in ("t-1", "t-2", "t-3")] == [True, True, False]
    assert JudgedSessions(state.judged_sessions, 0).get("support\ns-1") == (41, 1000, 3)
    themes = json.loads(MOVED["checkpoint/themes/v1/scope/sup/port"])
    assert state.themes["scope/sup/port"].model_dump(mode="json") == themes
    assert list(state.looks) == ["support"]
    assert state.schedule["canaries"].at == state.accepted["alert-1"].at
    assert state.receivers["slack"].at.day == 25
    assert state.first_starts["group/input/0"].offset == 7
    assert state.replays["job/0"].commit == (102, "1:102:")
    assert state.batches["message"].offset == 4
    assert list(state.silences) == ["scope"]
