"""Notices a conversation that is logged only once it is over, of which one reply would be read."""

from itertools import pairwise

from cachetools import LRUCache

from monitor.intake.audit.doubts import Doubt, DoubtKind
from monitor.intake.audit.hints import words_in
from monitor.intake.calls import Call
from monitor.intake.providers.turns import has_unknown_role
from monitor.intake.values import as_list, as_object, unpacked
from monitor.messages import Record

_REMEMBERED = 10_000
_TIME_WORDS = frozenset({"time", "timestamp", "ts", "created"})
_FEWEST_MISSED = 2  # In all the logs of calls, one may be an example, or from before a restart.


class TranscriptWatch:
    def __init__(self) -> None:
        self._known: LRUCache[int, bool] = LRUCache(_REMEMBERED)
        """The replies so far. A prompt's examples come with every call, and are missed once."""
        self._missed = 0

    def doubts(self, call: Call, record: Record) -> list[Doubt]:
        """Doubt a transcript with no known user, or whose earlier answers were in no record."""
        path = call.origins.get("messages")
        if not path or call.origins.get("output") != path:
            return []
        if not record.input and any(map(has_unknown_role, record.messages)):
            return [Doubt(DoubtKind.UNREAD_INPUT, path)]
        self._known[hash(record.output)] = True
        answers = [
            hash(turn.content)
            for turn, following in pairwise(record.messages)
            if turn.role == "assistant" and following.role == "user"
        ]
        missed = [answer for answer in answers if answer not in self._known]
        self._known.update(dict.fromkeys(answers, True))
        if not missed or missed[-1] != answers[-1]:
            return []
        self._missed += len(missed)
        if self._missed < _FEWEST_MISSED and not _is_a_stored_chat(call, path):
            return []
        return [Doubt(DoubtKind.EARLIER_REPLIES, path)]


def _is_a_stored_chat(call: Call, path: str) -> bool:
    """Tell a saved chat from the log of one call, whose turns are a field and have no times."""
    turns = as_object(call.logged).get(path)
    if turns is None:  # The list was the whole message, or was found inside it.
        return True
    names = (name for turn in as_list(unpacked(turns))[:1] for name in as_object(turn))
    return any(_TIME_WORDS.intersection(words_in(name)) for name in names)
