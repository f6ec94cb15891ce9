import pytest

from monitor.common.retry import Backoff
from monitor.notifying import courier
from tests.support.receiver import Receiver


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(courier, "BACKOFF", Backoff(0.01, 60))
