"""Hashes of what was forgotten, and the one rule for what they keep out.

The database and the state topic hold the same hashes, for good, since nobody knows for how long a
topic, a file or a backup keeps records that could be replayed.
"""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import partial

from monitor.common.placeholders import is_placeholder_id
from monitor.common.storable import key
from monitor.messages import (
    Alert,
    Feedback,
    Record,
    Release,
    Result,
    Review,
    Revision,
    Theme,
    stable_id,
)
from monitor.privacy.pseudonyms import hashed_id, is_hashed

Checked = Record | Result | Review | Revision | Feedback | Alert

USER_TAGS = ("user_id", "userId", "user.id")
_REMOVED = "[removed]"
_QUOTED = re.compile(r'"([^"]+)"')


class Scope(StrEnum):
    """What a tombstone's id names. The values are part of the stored hashes."""

    USER = "user"
    SESSION = "session"
    """A session that was itself forgotten, whoever spoke in it."""
    THEIR_SESSION = "conversation"
    """A session in which a forgotten user spoke. The turns that name another user stay."""
    CROWDED_SESSION = "crowd"
    """Marks a session id that many users share, whose unnamed turns are no one person's."""
    RESULT = "item"
    RECORD = "revision"
    TRACE = "trace"
    FEEDBACK = "feedback"
    EXAMPLE = "example"
    """A record, by its id, that a tally offered as an alert's example."""
    KEYWORDS = "keywords"
    """The keywords of the alert with this id."""
    THEME = "theme"
    """The name of a theme, by that name or by the theme's id."""


def hash_of(scope: Scope, id: str) -> str:
    # A record has always been hashed by the key under which its Revision is stored.
    name = f"record:{id}" if scope is Scope.RECORD else id
    return stable_id("forgotten", scope.value, key(name))


def both_forms(id: str) -> list[str]:
    """Give an id as it is and as redaction would hash it, whatever the settings are today."""
    return [id] if is_hashed(id) else [id, hashed_id(id)]


def user_of(record: Record) -> str | None:
    """Return a record's user. Before records had the field, a user's id ended up in a tag."""
    if record.user_id:
        return record.user_id
    for name in USER_TAGS:
        tag = record.tags.get(name)
        if tag and not tag.startswith("["):  # A mask, such as [EMAIL], names nobody.
            return tag
    return None


def feedback_id(event: Feedback) -> str:
    """Identify an event by what it names too, since two products may both count from 1."""
    return stable_id(event.id, event.record_id, event.trace_id, event.session_id)


def without_keywords(alert: Alert) -> Alert:
    """Take an alert's keywords out, from its summary too."""
    for word in sorted(alert.keywords, key=len, reverse=True):
        whole_word = re.compile(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", re.IGNORECASE)
        alert = alert.reworded(partial(whole_word.sub, _REMOVED))
    return alert.model_copy(update={"keywords": []})


class Tombstones:
    """A set of tombstones. It is false while it is empty, and then every test is free."""

    def __init__(self, hashes: Iterable[str] = ()) -> None:
        self.hashes = set(hashes)

    def __len__(self) -> int:
        return len(self.hashes)

    def add(self, scope: Scope, *ids: str | None) -> None:
        for id in filter(None, ids):
            self.hashes.update(hash_of(scope, form) for form in _forms(scope, id))

    def has(self, scope: Scope, id: str | None) -> bool:
        if not (id and self):
            return False
        return any(hash_of(scope, form) in self.hashes for form in _forms(scope, id))

    def add_result(self, result_id: str, record: Record) -> None:
        """Keep out a Result, and the reviews, revisions and feedback that name it."""
        self.add(Scope.RESULT, result_id)
        self.add_answer([record.id, record.span_id], record.trace_id)

    def add_answer(self, record_ids: Iterable[str | None], trace_id: str | None) -> None:
        """Keep out the feedback that names an answer, whether or not that was judged."""
        self.add(Scope.RECORD, *record_ids)
        if trace_id and not is_placeholder_id(trace_id):
            self.add(Scope.TRACE, trace_id)

    def has_answer(self, record_id: str | None, trace_id: str | None) -> bool:
        """Say whether the ids that a thumb gives are those of a forgotten answer."""
        return (
            self.has(Scope.TRACE, trace_id)
            or self.has(Scope.RESULT, record_id)
            or self._has_record(record_id)
        )

    def has_result(self, result_id: str) -> bool:
        return self.has(Scope.RESULT, result_id)

    def has_example(self, result_id: str, record_id: str) -> bool:
        return self.has_result(result_id) or self.has(Scope.EXAMPLE, record_id)

    def covers_turn(self, user: str | None, session: str | None) -> bool:
        """Say whether what this user, or nobody by name, said in this session is forgotten."""
        if self.has(Scope.USER, user) or self.has(Scope.SESSION, session):
            return True
        if user or not session or is_placeholder_id(session):
            return False
        is_theirs = self.has(Scope.THEIR_SESSION, session)
        return is_theirs and not self.has(Scope.CROWDED_SESSION, session)

    def covers(self, message: Record | Result | Review | Revision | Feedback) -> bool:
        """Say whether a message must not be judged, stored, printed or passed on."""
        if not self:
            return False
        match message:
            case Record():
                return self._covers_record(message)
            case Result():
                return self.has_result(message.id) or self._covers_record(message.record)
            case Feedback():
                return self._covers_feedback(message)
            case Revision(result_id=None):
                return self.has(Scope.RECORD, message.record_id)
            case _:
                return self.has(Scope.RESULT, message.result_id)

    def _covers_record(self, record: Record) -> bool:
        # A conversation quotes every turn, whoever it names.
        if record.unit == "conversation" and self.has(Scope.THEIR_SESSION, record.session_id):
            return True
        return self.covers_turn(user_of(record), record.session_id)

    def _covers_feedback(self, event: Feedback) -> bool:
        return (
            self.covers_turn(event.user_id, event.session_id)
            or self.has(Scope.FEEDBACK, feedback_id(event))
            or self.has_answer(event.record_id, event.trace_id)
        )

    def _has_record(self, id: str | None) -> bool:
        return bool(id and not is_placeholder_id(id) and self.has(Scope.RECORD, id))

    def new_session_in(self, record: Record) -> str | None:
        """Return the record's session, if a forgotten user speaks in it for the first time."""
        if not self.has(Scope.USER, user_of(record)):
            return None
        return None if self.has(Scope.THEIR_SESSION, record.session_id) else record.session_id

    def theme_name(self, name: str) -> str:
        """Return a theme's name, or a number in place of one that was forgotten."""
        return f"#{hash_of(Scope.THEME, name)[:6]}" if self.has(Scope.THEME, name) else name

    def clean_theme(self, theme: Theme) -> Theme:
        return theme.model_copy(update={"name": self.theme_name(theme.name)})

    def clean_result(self, result: Result) -> Result:
        """Rename the theme of someone else's Result, if its name was a forgotten user's words."""
        if not (result.theme and self.has(Scope.THEME, result.theme.name)):
            return result
        return result.model_copy(update={"theme": self.clean_theme(result.theme)})

    def allowed(self, result: Result | None) -> Result | None:
        """Return a Result from a topic as it may be used, or None if it was forgotten."""
        return None if not result or self.covers(result) else self.clean_result(result)

    def clean_alert(self, alert: Alert) -> Alert:
        """Take the forgotten examples, keywords and themes' names out of an alert."""
        if not self:
            return alert
        kept = [one for one in alert.examples if not self.has_example(one.result_id, one.record_id)]
        changes = {
            "examples": kept,
            "suspects": [self._clean_suspect(each) for each in alert.suspects],
            "measured_on": alert.measured_on and self._clean_suspect(alert.measured_on),
        }
        alert = alert.model_copy(update=changes).reworded(self._rename_themes_in)
        return without_keywords(alert) if self.has(Scope.KEYWORDS, alert.id) else alert

    def clean_release(self, release: Release) -> Release:
        """Take the forgotten examples and themes' names out of a Release."""
        if not self:
            return release
        changes = {
            "examples": [each for each in release.examples if not self.has_result(each.result_id)],
            "summary": self._rename_themes_in(release.summary),
            "worse_in": [
                each.model_copy(update={"value": self.theme_name(each.value)})
                for each in release.worse_in
            ],
        }
        return release.model_copy(update=changes)

    def _rename_themes_in(self, text: str) -> str:
        return _QUOTED.sub(lambda quoted: f'"{self.theme_name(quoted[1])}"', text)

    def _clean_suspect(self, suspect: dict[str, str]) -> dict[str, str]:
        if "theme" not in suspect:
            return suspect
        return suspect | {"theme": self.theme_name(suspect["theme"])}


def ids_in(message: Checked) -> Iterator[tuple[Scope, str | None]]:
    """List all that `Tombstones` may look up to test or clean a message, for a store to fetch."""
    match message:
        case Record():
            yield from _ids_of_turn(user_of(message), message.session_id)
        case Result():
            yield Scope.RESULT, message.id
            yield Scope.THEME, message.theme.name if message.theme else None
            yield from ids_in(message.record)
        case Feedback():
            yield Scope.FEEDBACK, feedback_id(message)
            yield Scope.TRACE, message.trace_id
            yield Scope.RESULT, message.record_id
            yield Scope.RECORD, message.record_id
            yield from _ids_of_turn(message.user_id, message.session_id)
        case Revision(result_id=None):
            yield Scope.RECORD, message.record_id
        case Revision() | Review():
            yield Scope.RESULT, message.result_id
        case Alert():
            yield Scope.KEYWORDS, message.id
            yield from ((Scope.RESULT, example.result_id) for example in message.examples)
            yield from ((Scope.EXAMPLE, example.record_id) for example in message.examples)
            yield from ((Scope.THEME, suspect.get("theme")) for suspect in message.suspects)
            for text in (message.summary, message.began_as, message.news):
                yield from ((Scope.THEME, name) for name in _QUOTED.findall(text))


def _ids_of_turn(user: str | None, session: str | None) -> Iterator[tuple[Scope, str | None]]:
    yield Scope.USER, user
    for scope in (Scope.SESSION, Scope.THEIR_SESSION, Scope.CROWDED_SESSION):
        yield scope, session


def _forms(scope: Scope, id: str) -> list[str]:
    """Only the ids that come from a log are ever hashed by redaction."""
    is_our_own = scope in (Scope.RESULT, Scope.FEEDBACK, Scope.KEYWORDS, Scope.THEME)
    return [id] if is_our_own else both_forms(id)
