"""Splits text into words, also in the scripts that put no spaces between them."""

import math
import re
import unicodedata
from typing import NamedTuple

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_HIRAGANA = "\u3041-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_SOUTHEAST_ASIAN = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer.
UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _SOUTHEAST_ASIAN
"""The characters of those scripts, as the inside of a character class."""

_ANY_UNSPACED = re.compile(f"[{UNSPACED}]")
_HAN_RUN = re.compile(f"[{_HAN}]+")
_HIRAGANA_RUN = re.compile(f"[{_HIRAGANA}]+")
_KATAKANA_RUN = re.compile(f"[{_KATAKANA}]+")
_SOUTHEAST_ASIAN_RUN = re.compile(f"[{_SOUTHEAST_ASIAN}]+")
_RUNS_AND_WORD_LENGTHS = [
    (_HAN_RUN, 1.7),
    (_HIRAGANA_RUN, 2),
    (_KATAKANA_RUN, 6),
    (_SOUTHEAST_ASIAN_RUN, 4),
]
# Python's \w lacks the vowel signs of Indian scripts, Arabic and Hebrew.
_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
_SPACED_WORD = re.compile(rf"{_LETTER}+(?:['’-]{_LETTER}+|(?<=\d)[.,]\d+)*")
_MASK = re.compile(r"\[[A-Z_]+\]")  # What redaction leaves.
_LONGEST_TERM = 30
_STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about am an and any are as at be been but by can could did do does for from had has
        have hello hi how i i'd i'll i'm i've if in into is it it's its just me my of on or our
        please should so some than thank thanks that the their them then there these they this to
        too us was we were what what's will with would you your""",
    )
)


class PiecedScript(NamedTuple):
    """A script that can't be split without a dictionary, and so gives overlapping pieces."""

    runs: re.Pattern[str]
    piece_length: int
    longest_word: int


# Hiragana is mostly grammar, so it gives no pieces.
_PIECED_SCRIPTS = [PiecedScript(_HAN_RUN, 2, 4), PiecedScript(_SOUTHEAST_ASIAN_RUN, 4, 12)]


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


def words_of(text: str) -> set[str]:
    """Return a text's words in small letters. Chinese and Thai give overlapping pieces."""
    text = normal_form(text)
    words = set(_SPACED_WORD.findall(text))
    if text.isascii():
        return words
    words.update(run for run in _KATAKANA_RUN.findall(text) if len(run) > 1)
    for script in _PIECED_SCRIPTS:
        for run in script.runs.findall(text):
            starts = range(max(1, len(run) - script.piece_length + 1))
            words.update(run[start : start + script.piece_length] for start in starts)
    return words


def terms_of(text: str) -> set[str]:
    """Return the words that could say what a text is about."""
    return {word for word in words_of(text) if _is_telling(word)}


def _is_telling(word: str) -> bool:
    if len(word) == 1:
        return script_of_piece(word) is not None
    return len(word) <= _LONGEST_TERM and word not in _STOP_WORDS


def script_of_piece(term: str) -> PiecedScript | None:
    """Return the script of a term that may be only a piece of a word, or None for a whole word."""
    for script in _PIECED_SCRIPTS:
        if script.runs.fullmatch(term):
            return script
    return None


def normal_form(text: str) -> str:
    """Return a text as its words are compared: in small letters, and without redaction's masks."""
    text = unicodedata.normalize("NFKC", _MASK.sub(" ", text)).lower().replace("’", "'")
    return text.replace("\u0e4d\u0e32", "\u0e33")  # NFKC splits this Thai vowel, as no writer does.
