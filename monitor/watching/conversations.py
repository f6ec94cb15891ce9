"""Watches conversations' Results as a population of their own, with its own baseline and alerts.

Their alerts keep the app and the kind, so receivers route them as any other. The signal, such as
`conversation:fail_rate`, tells them apart.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from monitor.messages import Alert, Heartbeat, Result
from monitor.watching.incidents.incident import resolved
from monitor.watching.state import WORKER
from monitor.watching.watcher import Watcher

_SIGNAL_PREFIX = "conversation:"
SUMMARY_PREFIX = "Whole conversations: "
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

    def recall_words(self, first_message: Alert) -> None:
        super().recall_words(_unmarked(first_message))

    def evidence(self) -> dict[tuple[str, str], float]:
        ratios = super().evidence().items()
        return {(app, _SIGNAL_PREFIX + signal): ratio for (app, signal), ratio in ratios}


def is_about_conversations(alert: Alert) -> bool:
    return alert.signal.startswith(_SIGNAL_PREFIX)


def no_longer_judged(alert: Alert, now: datetime) -> Alert:
    """Resolve an alert about conversations once they are turned off, as nothing else would."""
    [ended] = _marked([resolved(_unmarked(alert), now.timestamp(), "They are no longer judged")])
    return ended


def _marked(alerts: list[Alert]) -> list[Alert]:
    marked = []
    for alert in alerts:
        changes = {
            "signal": _SIGNAL_PREFIX + alert.signal,
            "summary": SUMMARY_PREFIX + alert.summary,
        }
        marked.append(alert.model_copy(update=changes))
    return marked


def _unmarked(first_message: Alert) -> Alert:
    signal = first_message.signal.removeprefix(_SIGNAL_PREFIX)
    return first_message.model_copy(update={"signal": signal, "summary": first_message.began_as})
