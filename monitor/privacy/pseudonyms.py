"""Replaces an id that holds personal data with a hash. A mask would merge all such ids into one."""

import re

from monitor.messages import stable_id
from monitor.privacy.kinds.cards import is_of_a_large_network
from monitor.privacy.personal_data import IsHarmless, PersonalData

_PREFIX = "redacted-"
_RANDOM_ID = re.compile(rf"(?:{_PREFIX})?[0-9a-f]{{8}}(?:-?[0-9a-f]{{4}}){{3}}-?[0-9a-f]{{12}}")


def hashed_id(identifier: str) -> str:
    return _PREFIX + stable_id(identifier)


def is_hashed(identifier: str) -> bool:
    return identifier.startswith(_PREFIX)


class Pseudonyms:
    """One long number in ten passes for a card, so a number in an id needs more to be hidden."""

    def __init__(self, personal_data: PersonalData) -> None:
        self._personal_data = personal_data

    def of_person(self, identifier: str) -> str:
        """Return the id of a user or a session, which may well be an address or a phone number."""
        return self._pseudonym(identifier, _is_unlike_a_card)

    def of_thing(self, identifier: str) -> str:
        """Return an id that a program made, such as a trace's. A plain number is always kept."""
        return self._pseudonym(identifier, _is_plain_number)

    def _pseudonym(self, identifier: str, is_harmless: IsHarmless) -> str:
        if _RANDOM_ID.fullmatch(identifier):
            return identifier
        is_clear = self._personal_data.mask(identifier, is_harmless) == identifier
        return identifier if is_clear else hashed_id(identifier)


def _is_plain_number(_kind: str, found: str) -> bool:
    return found.isdigit()


def _is_unlike_a_card(kind: str, found: str) -> bool:
    return kind == "card" and found.isdigit() and not is_of_a_large_network(found)
