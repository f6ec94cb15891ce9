"""Names each theme by the words that are common in it and rare in the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from monitor.common.words import MIN_SESSIONS, Question, distinct_words, terms_of

_WORDS = 3
_LEAST_SHARE = 0.15  # A word must be in this share of the theme's questions to stand for it.


def name_themes(groups: Sequence[Sequence[Question]]) -> list[str]:
    """Return a name for each group of questions. It is empty if no word has enough sessions."""
    sessions: list[defaultdict[str, set[int]]] = [defaultdict(set) for _ in groups]
    for by_term, questions in zip(sessions, groups, strict=True):
        for question in questions:
            for term in terms_of(question.text):
                by_term[term].add(question.session)
    everywhere: Counter[str] = Counter()
    for by_term in sessions:
        everywhere.update({term: len(found) for term, found in by_term.items()})
    total = sum(map(len, groups))
    names = []
    for by_term, questions in zip(sessions, groups, strict=True):
        least = max(MIN_SESSIONS, _LEAST_SHARE * len({each.session for each in questions}))
        scores = {
            term: len(found) * math.log(total / everywhere[term])
            for term, found in sorted(by_term.items())
            if len(found) >= least
        }
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        names.append(", ".join(distinct_words(ranked, questions, _WORDS)))
    return names
