"""Gives a checkpoint of version 1 its rhythms: empty ones, or those from before a rollback."""

from dataclasses import asdict
from typing import Any

from monitor.common.clock import HOUR_SECONDS
from monitor.watching.alarm_log import AlarmLog
from monitor.watching.app import AppState
from monitor.watching.bad_hours import BadHours
from monitor.watching.context_skips import ContextSkips
from monitor.watching.drift import DriftDetector
from monitor.watching.repeats import Repeats
from monitor.watching.signals import PIPELINE


def add_empty_rhythms(app: dict[str, Any]) -> None:
    """Add to a decoded checkpoint of version 1 the fields of an app that has learnt no rhythm."""
    hour = int(app["clock"] // HOUR_SECONDS)
    app |= {"repeats": asdict(Repeats()), "bad_hours": asdict(BadHours())}
    app["liveness"]["traffic"] = {"first": 0, "counts": ""}
    app["liveness"]["context_skips"] = asdict(ContextSkips())
    for drift in app["drifts"].values():
        drift |= {"first_fit": 0, "next_fit": 0, "max_fail_rate": 1}
        for part in drift["slices"].values():
            part |= {"hour": -1, "hours": [hour] * len(part["batch"])}
            for series in part["series"].values():
                series |= {"rhythm": None, "shift": [0, 0, 0], "spread": 0}
        alarmed: list[str] = []
        log = AlarmLog()
        for _, signal in drift["alarms"]:
            log.begin(signal, hour, hour, alarmed)
            alarmed.append(signal)
        drift["log"] = asdict(log)


def carry_over_rhythms(behind: AppState, ahead: AppState) -> None:
    """Give the state that is further on what only the other has learnt."""
    ahead.bad_hours.announced = sorted({*ahead.bad_hours.announced, *behind.bad_hours.announced})
    if not ahead.liveness.traffic.counts:
        ahead.liveness.traffic = behind.liveness.traffic
    if not ahead.liveness.context_skips.at:
        ahead.liveness.context_skips = behind.liveness.context_skips
    latest = max(behind.drifts.values(), key=lambda drift: drift.last_seen, default=None)
    for judging, drift in ahead.drifts.items():
        if latest and not drift.next_fit:
            _carry_over(behind.drifts.get(judging) or latest.successor(), drift)


def _carry_over(old: DriftDetector, new: DriftDetector) -> None:
    # The release starts a detector again when its alert is accepted, and that level must stand.
    if new.count < old.count:
        old = old.successor()
    new.log.quality[:0], new.log.style[:0] = old.log.quality, old.log.style
    new.first_fit = new.next_fit = old.first_fit
    for key, part in old.slices.items():
        for signal, series in part.series.items() if key in new.slices else ():
            if signal in new.slices[key].series:
                new.slices[key].series[signal].rhythm = series.rhythm
            elif signal in PIPELINE:
                series.evidence.reset()
                new.slices[key].series[signal] = series
