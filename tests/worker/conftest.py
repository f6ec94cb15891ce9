import pytest

from monitor.kafka.bus import Bus
from monitor.kafka.settings import KafkaSettings
from tests.support.receiver import Receiver
from tests.support.scripted_judge import ScriptedJudge


@pytest.fixture
def judge():
    with ScriptedJudge() as judge:
        yield judge


@pytest.fixture
def hook():
    with Receiver() as hook:
        yield hook


@pytest.fixture
async def bus(apache):
    async with Bus(KafkaSettings(**apache.settings)) as bus:
        await bus.create_own_topics()
        yield bus
