"""Holds a claim against a record's evidence by its words, and picks what the model should read."""

import heapq
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from monitor.judging.local.edits import edit_between
from monitor.judging.local.sentences import sentences
from monitor.judging.local.terms import is_content, terms

_CANDIDATES = 30
_FIRST_PERSON = frozenset({"i", "me", "my"})
# "Is it waterproof?" asserts nothing, unlike "Why is my order 4471 late?"
_YES_OR_NO = re.compile(
    r"(?:is|are|was|were|am|do|does|did|can|could|will|would|should|may|has|have)(?:n['’]t)?\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Claim:
    """A sentence of the answer, and what its words alone say about it."""

    sentence: str
    terms: list[str]
    unseen: frozenset[str]
    """Its content words that are nowhere in the evidence."""
    unsourced: float
    """How many of its words the sources lack. One that the user said counts half."""
    seams: int
    """How many of its pairs of neighbouring words are not neighbours in the evidence."""
    scattered: int
    """How many of its content words are missing from the sentence most like it."""
    edit: str | None
    """How it departs from a sentence that it otherwise copies, if that changes the meaning."""

    @property
    def novelty(self) -> float:
        """Weigh its unseen words. One among many is a paraphrase, and several together are not."""
        return len(self.unseen) ** 2 / (sum(map(is_content, self.terms)) + 1)

    @property
    def is_personal(self) -> bool:
        """Say whether it speaks of the writer, as "I have cancelled it" does, and not a source."""
        return not _FIRST_PERSON.isdisjoint(self.terms)

    @property
    def doubt(self) -> float:
        """Rank claims for the model. One that a single sentence covers in its own order has 0."""
        return (len(self.unseen) + self.scattered + self.seams / 2) / (len(self.terms) + 5)


class Evidence:
    """What an answer may draw on: the context and tool results, and what the user said."""

    def __init__(self, sources: str, asked: str = "") -> None:
        self._sentences = list(dict.fromkeys(sentences(sources)))
        self._sources = len(self._sentences)
        self._sentences += [s for s in sentences(asked) if not _YES_OR_NO.match(s)]
        self._terms = [terms(sentence) for sentence in self._sentences]
        self._sets = [frozenset(found) for found in self._terms]
        self._sourced = frozenset().union(*self._sets[: self._sources])
        self._asked = frozenset(terms(asked))
        self._pairs = {pair for found in self._terms for pair in pairwise(found)}
        spread = Counter(term for found in self._sets for term in found)
        self._rarity = {
            term: math.log(1 + len(self._sets) / count) * (1 if is_content(term) else 0.2)
            for term, count in spread.items()
        }

    def unseen(self, sentence: str) -> frozenset[str]:
        return frozenset(filter(is_content, terms(sentence))) - self._sourced - self._asked

    def claim(self, sentence: str) -> Claim:
        found = terms(sentence)
        content = frozenset(filter(is_content, found))
        nearest = self._nearest(frozenset(found))
        originals = [self._terms[index] for index in nearest if index < self._sources]
        return Claim(
            sentence,
            found,
            unseen=self.unseen(sentence),
            unsourced=sum(0.5 if t in self._asked else 1 for t in found if t not in self._sourced),
            seams=sum(pair not in self._pairs for pair in pairwise(found)),
            scattered=min((len(content - self._sets[i]) for i in nearest), default=len(content)),
            edit=edit_between(found, originals),
        )

    def passage_for(self, claim: Claim, words: int) -> str:
        """Return about `words` words of evidence, in order, that cover the claim's rare words."""
        weights = {term: self._rarity.get(term, 0.0) for term in claim.terms}
        only_asked = set(filter(is_content, claim.terms)) - self._sourced
        candidates = [
            index
            for index in self._nearest(frozenset(weights))
            if index < self._sources or only_asked & self._sets[index]
        ]
        kept: list[int] = []
        while candidates:
            best = max(
                candidates, key=lambda i: math.fsum(weights.get(t, 0) for t in self._sets[i])
            )
            kept.append(best)
            words -= len(self._terms[best])
            # A word that is covered already counts for less, so the next sentence adds others.
            weights = {t: w / 4 if t in self._sets[best] else w for t, w in weights.items()}
            candidates = [i for i in candidates if i != best and len(self._terms[i]) <= words]
        return " ".join(self._sentences[index] for index in sorted(kept))

    def _nearest(self, wanted: frozenset[str]) -> list[int]:
        """List the sentences that share the most rare words, best first."""
        shared = [math.fsum(self._rarity[t] for t in wanted & found) for found in self._sets]
        return heapq.nlargest(_CANDIDATES, range(len(shared)), key=shared.__getitem__)
