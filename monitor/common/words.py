"""Splits text into words, also in the scripts that put no spaces between them."""

import math
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.messages import Record

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_HIRAGANA = "\u3041-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_SOUTHEAST_ASIAN = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer.
UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _SOUTHEAST_ASIAN
"""The characters of those scripts, as the inside of a character class."""

MIN_SESSIONS = 5
"""A word is shown only if this many sessions used it, so that it gives no one person away."""

_ANY_UNSPACED = re.compile(f"[{UNSPACED}]")
_HAN_RUN, _HIRAGANA_RUN, _KATAKANA_RUN, _SOUTHEAST_ASIAN_RUN = (
    re.compile(f"[{script}]+") for script in (_HAN, _HIRAGANA, _KATAKANA, _SOUTHEAST_ASIAN)
)
_RUNS_AND_WORD_LENGTHS = [
    (_HAN_RUN, 1.7),
    (_HIRAGANA_RUN, 2),
    (_KATAKANA_RUN, 6),
    (_SOUTHEAST_ASIAN_RUN, 4),
]
# The length of a piece, and the most that it may grow to. Hiragana is mostly grammar.
_PIECES = [(_HAN_RUN, 2, 4), (_SOUTHEAST_ASIAN_RUN, 4, 12)]
# Python's \w lacks the vowel signs of Indian scripts, Arabic and Hebrew.
_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
_SPACED_WORD = re.compile(rf"{_LETTER}+(?:['’-]{_LETTER}+|(?<=\d)[.,]\d+)*")
_MASK = re.compile(r"\[[A-Z_]+\]")  # What redaction leaves.
_LONGEST_TERM = 30
_QUESTION_CHARS = 240
_STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about am an and any are as at be been but by can could did do does for from had has
        have hello hi how i i'd i'll i'm i've if in into is it it's its just me my of on or our
        please should so some than thank thanks that the their them then there these they this to
        too us was we were what what's will with would you your""",
    )
)


class Question(NamedTuple):
    """A record's input, cut short, and a hash of whose it is."""

    text: str
    session: int

    @classmethod
    def of(cls, record: Record) -> "Question":
        """Keep both ends of a long input, since a template may put the question at either."""
        text = (record.input or "").strip()
        half = _QUESTION_CHARS // 2
        if len(text) > _QUESTION_CHARS:
            start = text[:half].rsplit(None, 1)[0]
            end = text[-half:].split(None, 1)[-1]
            text = f"{start} {end}"
        who = record.session_id or record.user_id or record.trace_id or record.id
        return cls(text, zlib.crc32(who.encode(errors="replace")))


def count_words(text: str) -> int:
    """Count the words between spaces, and estimate them from each script's usual word length."""
    if text.isascii():
        return len(text.split())
    return sum(_estimate(part) if _ANY_UNSPACED.search(part) else 1 for part in text.split())


def _estimate(part: str) -> int:
    return len(_SPACED_WORD.findall(part)) + sum(
        max(1, math.floor(len(run) / length + 0.5))
        for runs, length in _RUNS_AND_WORD_LENGTHS
        for run in runs.findall(part)
    )


def terms_of(text: str) -> set[str]:
    """Return the words that could say what a text is about, in small letters.

    Chinese and Thai can't be split without a dictionary, so they give overlapping pieces.
    """
    text = _normal(text)
    terms = {
        word
        for word in _SPACED_WORD.findall(text)
        if 1 < len(word) <= _LONGEST_TERM and word not in _STOP_WORDS
    }
    if not text.isascii():
        terms.update(run for run in _KATAKANA_RUN.findall(text) if 1 < len(run) <= _LONGEST_TERM)
        for runs, size, _ in _PIECES:
            for run in runs.findall(text):
                terms.update(run[at : at + size] for at in range(max(1, len(run) - size + 1)))
    return terms


def whole_word(term: str, questions: Sequence[Question]) -> str:
    """Grow a piece of unspaced text by the neighbours that nearly all its questions share."""
    found = next(((runs, most) for runs, _, most in _PIECES if runs.fullmatch(term)), None)
    if not found:
        return term
    runs, longest = found
    texts = [(text, each.session) for each in questions if term in (text := _normal(each.text))]
    while len(term) < longest:
        sessions: defaultdict[str, set[int]] = defaultdict(set)
        for text, session in texts:
            if (at := text.find(term)) >= 0:
                for wider in (text[at : at + len(term) + 1], text[max(0, at - 1) : at + len(term)]):
                    if len(wider) > len(term) and runs.fullmatch(wider):
                        sessions[wider].add(session)
        best = max(sessions, key=lambda wider: len(sessions[wider]), default=term)
        if len(sessions[best]) < max(MIN_SESSIONS, 0.9 * len({session for _, session in texts})):
            break
        term = best
    return term


def distinct_words(terms: Iterable[str], questions: Sequence[Question], most: int) -> list[str]:
    """Return the first few terms as whole words, without those that are pieces of another."""
    words: list[str] = []
    unexplained = [_normal(each.text) for each in questions]
    for term in terms:
        # In unspaced text, a piece found only beside an earlier word is likely a part of it.
        is_piece = any(runs.fullmatch(term) for runs, _, _ in _PIECES)
        if not is_piece or sum(term in text for text in unexplained) >= MIN_SESSIONS:
            words.append(whole_word(term, questions))
            if len(words) == most:
                break
            if is_piece:
                unexplained = [text for text in unexplained if words[-1] not in text]
    return words


def _normal(text: str) -> str:
    text = unicodedata.normalize("NFKC", _MASK.sub(" ", text)).lower().replace("’", "'")
    return text.replace("\u0e4d\u0e32", "\u0e33")  # NFKC splits this Thai vowel, as no writer does.
