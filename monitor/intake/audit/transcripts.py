"""Notices a conversation that is logged only once it is over, of which one reply would be read."""

from itertools import pairwise

from cachetools import LRUCache

from monitor.intake.audit.doubts import Doubt, DoubtKind
from monitor.intake.calls import Call
from monitor.messages import Record

_REMEMBERED = 10_000
_FEWEST_MISSED = 2  # One may be a prompt's example, or the turn before a restart.


class TranscriptWatch:
    def __init__(self) -> None:
        self._outputs: LRUCache[int, bool] = LRUCache(_REMEMBERED)

    def doubts(self, call: Call, record: Record) -> list[Doubt]:
        """Doubt a transcript whose earlier answers were not the outputs of earlier records."""
        path = call.origins.get("messages")
        if not path or call.origins.get("output") != path:
            return []
        self._outputs[hash(record.output)] = True
        answers = [
            turn.content
            for turn, following in pairwise(record.messages)
            if turn.role == "assistant" and following.role == "user"
        ]
        missed = [answer for answer in answers if hash(answer) not in self._outputs]
        if len(missed) < _FEWEST_MISSED or hash(answers[-1]) in self._outputs:
            return []
        return [Doubt(DoubtKind.EARLIER_REPLIES, path)]
