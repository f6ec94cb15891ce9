"""Finds the words that set failing questions apart from the others, with no model.

Among so many words one is always lucky, and an alert fires too early for any one word to be beyond
doubt. So a permutation test first asks whether the wording as a whole tells the failures apart.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.common.words import terms_of
from monitor.privacy.quoting import MIN_PEOPLE, Question, people_by_term, quotable_words, with_users

_SHUFFLES, _MOST_AS_GOOD = 300, 9  # So 3% of even falls get keywords by chance.
_STEM = 5
_MAX_STEMS = 300
_LEAST_USES = 3
_MOST = 5
_LEAST_Z = 1.3
_TURNS_PER_SESSION = 3  # A session's turns share their words and their luck.
_MIN_EARLIER = 30
_GROWN = 1.25
Asked = tuple[Question, bool]  # And whether its answer failed.


class Keywords(NamedTuple):
    words: list[str]
    sentence: str


class _Table:
    """Holds which questions failed and which have each term, as the bits of integers."""

    def __init__(self, rows: Sequence[tuple[set[str], bool]]) -> None:
        self.size = len(rows)
        self.failed = _bits(at for at, (_, failed) in enumerate(rows) if failed)
        self.failures = self.failed.bit_count()
        self.terms: defaultdict[str, int] = defaultdict(int)
        for at, (terms, _) in enumerate(rows):
            for term in terms:
                self.terms[term] |= 1 << at

    def z_score(self, users: int, failed: int) -> float:
        """Say by how many standard errors the questions in `users` fail more than chance."""
        uses = users.bit_count()
        rate = self.failures / self.size
        variance = uses * (1 - uses / self.size) * rate * (1 - rate)
        return ((users & failed).bit_count() - uses * rate) / math.sqrt(variance or math.inf)


def find_keywords(during: Sequence[Asked], failed_earlier: Sequence[Question]) -> Keywords | None:
    """Return the keywords, best first, or None when nothing stands out.

    A word that was as common among the earlier failures marks a hard question, and is not news.
    """
    rows = [(question, terms_of(question.text), failed) for question, failed in during]
    turns: Counter[int] = Counter()
    questions = with_users([question for question, _ in during])
    failing = [each for each, (_, failed) in zip(questions, during, strict=True) if failed]
    people = people_by_term(failing)
    counted = []
    for question, terms, failed in reversed(rows):
        turns[question.session] += 1
        if turns[question.session] <= _TURNS_PER_SESSION:
            counted.append((terms, failed))
    table = _Table(counted)
    earlier = [terms_of(question.text) for question in failed_earlier]
    news = _news(table, earlier)
    ranked = sorted(
        (-table.z_score(users, table.failed), term)
        for term, users in table.terms.items()
        if people.get(term, 0) >= MIN_PEOPLE and term in news
    )
    best = [term for z, term in ranked if -z >= max(_LEAST_Z, -ranked[0][0] / 2)]
    by_stem = _Table([(_stems(terms), failed) for terms, failed in counted])
    if not (best and _tells_apart(by_stem, _news(by_stem, list(map(_stems, earlier))))):
        return None
    words = quotable_words(best, failing, _MOST)
    inside = [failed for _, terms, failed in rows if best[0] in terms]
    others = sum(failed for _, failed in during) - sum(inside)
    sentence = (
        f'Questions with "{words[0]}" failed {sum(inside):,} of {len(inside):,},'
        f" against {others:,} of {len(rows) - len(inside):,} others."
    )
    return Keywords(words, sentence)


def _tells_apart(table: _Table, news: set[str]) -> bool:
    """Say whether the failures' wording is more unusual than nearly any random questions'."""
    common = sorted((-users.bit_count(), term) for term, users in table.terms.items())[:_MAX_STEMS]
    used = {term: table.terms[term] for uses, term in common if -uses >= _LEAST_USES}

    def unusual(failed: int, terms: Iterable[int]) -> float:
        """Add up the terms' evidence. The cube favours a few strong terms over many weak."""
        return sum(
            math.sqrt(users.bit_count()) * max(0.0, table.z_score(users, failed)) ** 3
            for users in terms
        )

    found = unusual(table.failed, (users for term, users in used.items() if term in news))
    draw = random.Random(0)
    as_good = 0
    for _ in range(_SHUFFLES):
        shuffled = _bits(draw.sample(range(table.size), table.failures))
        if (as_good := as_good + (unusual(shuffled, used.values()) >= found)) >= _MOST_AS_GOOD:
            return False
    return True


def _news(table: _Table, earlier: Sequence[set[str]]) -> set[str]:
    """Return the terms whose share of the failures has grown, or all if that can't be told."""
    before = Counter(term for terms in earlier for term in terms)
    return {
        term
        for term, users in table.terms.items()
        if len(earlier) < _MIN_EARLIER
        or (users & table.failed).bit_count() * len(earlier)
        > _GROWN * before[term] * table.failures
    }


def _stems(terms: set[str]) -> set[str]:
    return {part[:_STEM] for term in terms for part in term.split("-")}


def _bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)
