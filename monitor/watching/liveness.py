"""Reads from the heartbeats what no result can show: who is running."""

from collections.abc import Sequence
from datetime import datetime

from monitor.messages import Heartbeat

ALIVE_SECONDS = 60  # A scorer with no heartbeat for this long is taken to be gone.


def alive(heartbeats: Sequence[Heartbeat], now: datetime) -> list[Heartbeat]:
    return [
        beat
        for beat in heartbeats
        if not (beat.stopped or beat.replay) and (now - beat.at).total_seconds() < ALIVE_SECONDS
    ]
