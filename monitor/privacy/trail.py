"""Follows forgotten users to their sessions, and to the quoted words that are theirs alone.

The database and the Kafka topics are both searched with these, so they come to the same answer.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from monitor.common.text import one_line
from monitor.messages import Alert
from monitor.privacy.quoting import MIN_PEOPLE
from monitor.privacy.tombstones import Scope, Tombstones

_NUMBER_IN_NAME = re.compile(r"#\w+")
_LONGEST_NAME_IN_ALERT = 60


class Speakers:
    """Counts the people behind some turns: by user, and by session only where none is named."""

    def __init__(self) -> None:
        self._users: set[str] = set()
        self._named_sessions: set[str] = set()
        self._unnamed: set[str] = set()

    def add(self, user: str | None, session: str | None, result_id: str) -> None:
        if not user:
            self._unnamed.add(session or result_id)
            return
        self._users.add(user)
        if session:
            self._named_sessions.add(session)

    @property
    def is_crowd(self) -> bool:
        return len(self._users) + len(self._unnamed - self._named_sessions) >= MIN_PEOPLE


def mark_crowded_sessions(tombstones: Tombstones, turns: Iterable[tuple[str, str]]) -> None:
    """Spare the unnamed turns of each session that many share. A turn is a session and a user."""
    users: defaultdict[str, set[str]] = defaultdict(set)
    for session, user in turns:
        users[session].add(user)
    crowded = (session for session, found in users.items() if len(found) >= MIN_PEOPLE)
    tombstones.add(Scope.CROWDED_SESSION, *crowded)


@dataclass(frozen=True)
class Quote:
    """Words from users' questions that are shown apart from them: keywords, or a theme's name."""

    scope: Scope
    ids: tuple[str, ...]
    """What gets a tombstone if the words must go."""
    phrases: tuple[str, ...]

    @classmethod
    def of_theme(cls, name: str, id: str = "") -> "Quote":
        phrases = _NUMBER_IN_NAME.sub("", name).split(",")
        ids = (name, one_line(name, _LONGEST_NAME_IN_ALERT), id)
        return cls(Scope.THEME, ids, tuple(each.strip() for each in phrases if each.strip()))

    @classmethod
    def all_in(cls, alert: Alert) -> list["Quote"]:
        quotes = [cls.of_theme(each["theme"]) for each in alert.suspects if "theme" in each]
        if alert.keywords:
            quotes.append(cls(Scope.KEYWORDS, (alert.id,), tuple(alert.keywords)))
        return quotes
