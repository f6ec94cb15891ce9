"""Watches conversations' Results as a population of their own, with its own baseline and alerts.

Their alerts keep the app and the kind, so receivers route them as any other. The signal, such as
`conversation:fail_rate`, tells them apart.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from monitor.messages import Alert, Heartbeat, Result
from monitor.watching.signals import CONVERSATION
from monitor.watching.watcher import WORKER, Watcher

_SUMMARY = "Whole conversations: "
# These describe only the last reply, which the turns' own watcher has seen.
_NO_STYLE = {"refused": False, "output_length": 0}


class ConversationWatcher(Watcher):
    def observe(
        self, result: Result, now: datetime, offset: int | None = None, *, preexisting: bool = False
    ) -> list[Alert]:
        result = result.model_copy(update=_NO_STYLE)
        return _marked(super().observe(result, now, offset, preexisting=preexisting))

    def tick(
        self,
        now: datetime,
        heartbeats: Sequence[Heartbeat],
        owns: Callable[[str], bool],
        caught_up: bool,
    ) -> list[Alert]:
        """Leave out the heartbeats: traffic, the judge and the budget have their alerts already."""
        return _marked(super().tick(now, (), lambda app: app != WORKER and owns(app), caught_up))

    def accept(self, alert_id: str, now: datetime) -> list[Alert]:
        return _marked(super().accept(alert_id, now))

    def reconcile(self, firing: Iterable[Alert], is_resolved: Callable[[str], bool]) -> None:
        super().reconcile(map(_unmarked, firing), is_resolved)

    def evidence(self) -> dict[tuple[str, str], float]:
        return {(app, CONVERSATION + name): x for (app, name), x in super().evidence().items()}


def is_about_conversations(alert: Alert) -> bool:
    return alert.signal.startswith(CONVERSATION)


def _marked(alerts: list[Alert]) -> list[Alert]:
    return [
        each.model_copy(
            update={"signal": CONVERSATION + each.signal, "summary": _SUMMARY + each.summary}
        )
        for each in alerts
    ]


def _unmarked(alert: Alert) -> Alert:
    signal = alert.signal.removeprefix(CONVERSATION)
    summary = alert.summary.removeprefix(_SUMMARY)
    return alert.model_copy(update={"signal": signal, "summary": summary})
