"""Method 1 of the local judge: an output scores as its weakest sentence does.

It fails most long answers. It is kept as it was released, for the baselines that it scored.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.judging.local.case import MAX_CHARS, PASS_MARK, Answer, Conclusion, Question, quoted
from monitor.judging.local.sentences import sentences, without_courtesies, words
from monitor.messages import Record

MAX_CLAIMS = 24  # Of a longer output, the sentences least like the context are judged.
PASSAGE_WORDS = 80


@dataclass(frozen=True)
class Claim:
    sentence: str
    overlap: float
    """The share of its words that the context has too."""


class Context:
    def __init__(self, passages: Sequence[str]) -> None:
        self._sentences = list(dict.fromkeys(s for text in passages for s in sentences(text)))
        self._words = [words(sentence) for sentence in self._sentences]
        spread = Counter(word for found in self._words for word in set(found))
        self._rarity = {word: math.log(1 + len(self._words) / n) for word, n in spread.items()}

    def claim(self, sentence: str) -> Claim:
        found = words(sentence)
        return Claim(sentence, sum(word in self._rarity for word in found) / len(found))

    def passage_for(self, sentence: str) -> str:
        """Return the sentences that share the most rare words with this one, in their own order."""
        wanted = set(words(sentence))
        shared = [math.fsum(self._rarity[w] for w in wanted.intersection(f)) for f in self._words]
        kept: list[int] = []
        words_left = PASSAGE_WORDS
        for index in sorted(range(len(shared)), key=lambda index: -shared[index]):
            words_left -= len(self._words[index])
            if words_left < 0 and kept:
                break
            kept.append(index)
        return " ".join(self._sentences[index] for index in sorted(kept))


class WeakestSentence:
    def __init__(self, record: Record) -> None:
        source = "\n".join(record.context)
        context = Context([source[:MAX_CHARS]])
        claims = list(map(context.claim, without_courtesies(sentences(record.output[:MAX_CHARS]))))
        self._claims = sorted(claims, key=lambda claim: claim.overlap)[:MAX_CLAIMS]
        self.questions = [
            Question(context.passage_for(claim.sentence), claim.sentence) for claim in self._claims
        ]
        self.shortened = (
            len(claims) > MAX_CLAIMS or max(len(record.output), len(source)) > MAX_CHARS
        )

    def conclude(self, answers: Sequence[Answer]) -> Conclusion:
        if not self._claims:
            return Conclusion(1.0, "The output is only courtesy, and claims nothing.")
        chances = [answer.yes for answer in answers]
        scored = sorted(zip(self._claims, chances, strict=True), key=lambda p: _score(*p))
        weakest, probability = scored[0]
        unsupported = [claim.sentence for claim, yes in scored if _score(claim, yes) < PASS_MARK]
        reasoning = (
            f"Sentences supported: {len(scored) - len(unsupported)} of {len(scored)}."
            f" The weakest is {quoted(weakest.sentence)}: the model gives it a {probability:.0%}"
            f" chance of following from the context, which has {weakest.overlap:.0%} of its words."
        )
        return Conclusion(_score(weakest, probability), reasoning, unsupported)


def _score(claim: Claim, probability: float) -> float:
    """Combine both signs, as the model misses small additions and overlap misses denials."""
    return probability * claim.overlap
