"""Tells the history that was there before the monitor was, whose critical outputs page nobody."""

from monitor.common.clock import utc_now
from monitor.config.sections import Config
from monitor.kafka.reader import KafkaMessage
from monitor.messages import Result
from monitor.state.first_start import was_there_at_first_start
from monitor.state.tables import State


class Preexisting:
    def __init__(self, state: State, config: Config, watch_group: str) -> None:
        self._state = state
        self._score_group = config.kafka.group_id
        self._watch_group = watch_group
        self._stale_seconds = 60 * config.alerts.historical_after_minutes

    def holds(self, message: KafkaMessage, result: Result) -> bool:
        """Say whether a record is older than the scorers' group, or its Result older than ours."""
        if source := result.source:
            place = source.topic, source.partition, source.offset
            logged_at = source.logged_at or result.at
            if was_there_at_first_start(self._state, self._score_group, *place, logged_at):
                return True
            # Scorers that started with us may have been quicker to join their group.
            if (utc_now() - result.judged_at).total_seconds() < self._stale_seconds:
                return False
        place = message.topic, message.partition, message.offset
        return was_there_at_first_start(self._state, self._watch_group, *place, result.judged_at)
