import asyncio
import time

import pytest

from monitor.llm import deadlines
from monitor.llm.deadlines import Deadlines
from tests.support.basics import eventually


async def test_each_call_times_out_at_its_own_deadline():
    shared, answer = Deadlines(), asyncio.get_running_loop().create_future()
    patient = asyncio.create_task(shared.run(60, answer))
    await asyncio.sleep(0)
    for _ in range(2):
        with pytest.raises(TimeoutError):
            await shared.run(0.01, asyncio.Event().wait())
    answer.set_result("paid for")
    assert await patient == "paid for"


async def test_an_answer_that_came_during_a_freeze_is_read(monkeypatch):
    shared, answer = Deadlines(), asyncio.get_running_loop().create_future()
    call = asyncio.create_task(shared.run(0.01, answer))
    await asyncio.sleep(0)
    checks = []

    def after_a_freeze():
        checks.append(True)
        return time.monotonic() + 100

    monkeypatch.setattr(deadlines, "monotonic", after_a_freeze)
    await eventually(lambda: checks)
    assert not call.done()
    answer.set_result("paid for")
    assert await call == "paid for"
