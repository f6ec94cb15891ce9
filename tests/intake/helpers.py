import json

from monitor.intake.files.rows import read_entries
from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings

ASKED = [{"role": "user", "content": "Q"}]
PAIR = {"prompt": "Q", "response": "A"}
EACH_CALL = {"unit": "call"}  # A run needs more than the one message that most tests have.


async def read(message, headers=(), **settings):
    value = message if isinstance(message, bytes | None) else json.dumps(message).encode()
    intake = Intake(IntakeSettings(**EACH_CALL | settings))
    try:
        return await intake.read(value, place="t:0:7", headers=headers)
    finally:
        await intake.aclose()


async def one(message, headers=(), **settings):
    (record,) = (await read(message, headers, **settings)).records
    return record


async def entries_in(path, **settings):
    return [
        entry
        async for entry in read_entries(str(path), Intake(IntakeSettings(**EACH_CALL | settings)))
    ]


async def records_in(path, **settings):
    return [entry.record for entry in await entries_in(path, **settings) if entry.record]


def completion(content="A", **message):
    message = {"role": "assistant", "content": content, **message}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return {"id": "c-1", "object": "chat.completion", "model": "m-2", "choices": choices}
