"""What people do with alerts, from the command line or the web: list, accept and silence."""

from datetime import timedelta

from monitor.common.clock import utc_now
from monitor.errors import MonitorError, UsageError
from monitor.kafka.bus import Bus
from monitor.messages import Alert, AlertKind, stable_id
from monitor.notifying.alert_states import AlertStates
from monitor.notifying.silences import Silence
from monitor.state.alert_history import read_alert_history
from monitor.state.rows import Mark
from monitor.state.tables import State

LONGEST_SILENCE = timedelta(days=30)


async def list_alerts(bus: Bus, *, resolved_too: bool = False) -> list[Alert]:
    history = await alert_history(bus)
    states = AlertStates(remembered=len(history))
    for alert in history:
        states.add(alert)
    latest = {alert.id: alert for alert in states.messages()}
    return [alert for alert in latest.values() if resolved_too or alert.status == "firing"]


async def accept_alert(bus: Bus, id_or_start: str) -> Alert:
    """Ask the watcher that owns it to take the new level as normal, now or when it next runs."""
    found = [alert for alert in await list_alerts(bus) if alert.id.startswith(id_or_start)]
    if len(found) != 1:
        raise UsageError(
            f"{len(found) or 'No'} firing alerts have the id {id_or_start}."
            " Copy one from `monitor alerts list`."
        )
    if found[0].signal == "agreement":
        raise MonitorError(
            "This alert comes from people's reviews, and ends once they agree again. It can't be"
            " accepted. To stop its deliveries, use `monitor alerts silence`."
        )
    if found[0].kind == "storage":
        raise MonitorError(
            "This alert ends once the database has room again. It can't be accepted. To stop its"
            " deliveries, use `monitor alerts silence`."
        )
    await State(bus).accepted.put(found[0].id, Mark(at=utc_now()))
    return found[0]


async def silence_alerts(
    bus: Bus, duration: timedelta, app: str | None = None, kind: AlertKind | None = None
) -> Silence:
    """Hold deliveries back on every replica. It replaces a silence of the same app and kind."""
    if not timedelta(0) < duration <= LONGEST_SILENCE:
        raise UsageError(
            f"A silence must last some time, and {LONGEST_SILENCE.days} days at most."
            " To drop alerts for good, give the receiver a filter."
        )
    await bus.create_own_topics()
    now = utc_now()
    return await _write(bus, Silence(at=now, until=now + duration, app=app, kind=kind))


async def unsilence_alerts(
    bus: Bus, app: str | None = None, kind: AlertKind | None = None
) -> list[Silence]:
    """End the silences that name this app and kind, or all of them, and return them."""
    return [
        # It stays on the topic, so that what came and went within it is never delivered.
        await _write(bus, silence.model_copy(update={"until": utc_now()}))
        for silence in await list_silences(bus)
        if app in (None, silence.app) and kind in (None, silence.kind)
    ]


async def list_silences(bus: Bus) -> list[Silence]:
    """Return the silences in force. A worker has them at hand, in `State.silences`."""
    state = State(bus)
    await state.load()
    return [silence for silence in state.silences.values() if silence.until > utc_now()]


async def _write(bus: Bus, silence: Silence) -> Silence:
    await State(bus).silences.put(stable_id([silence.app, silence.kind]), silence)
    return silence


async def alert_history(bus: Bus) -> list[Alert]:
    """Return the messages of all alerts, oldest first. The older ones have no quotes."""
    state = State(bus)
    await state.load()
    history = await read_alert_history(bus, state.alert_copies.values())
    return [state.forgotten.tombstones.clean_alert(each.alert) for each in history]
