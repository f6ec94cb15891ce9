"""Turns text and filters into search terms, so that both databases and a file match alike.

A term holds only letters, digits and `_`, so no logged text or query can act as search syntax.
Terms are stored, so a change to how text is split needs a migration that indexes every item again.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

from monitor.common.storable import key
from monitor.messages import Result, Thumb, stable_id
from monitor.store.facets import Facet, kind_of, labels_of
from monitor.store.readings import marks_of

_LONGEST_TEXT = 50_000
_LONGEST_WORD = 40
_MOST_WORDS = 4000
_ACCENTS = re.compile("[\u0300-\u036f]")
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0970-\u0dff])+")  # Indic vowel signs are not \w.
_ASCII_BREAKS = {code: " " for code in range(128) if not chr(code).isalnum()}


def words_in(text: str) -> set[str]:
    """Split a text into terms, ignoring case, accents and a plural's s."""
    text = text[:_LONGEST_TEXT].casefold()
    pieces: set[str] = set()
    if text.isascii():
        words = text.translate(_ASCII_BREAKS).split()
    else:
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", text).casefold()
        for run in _UNSPACED_RUN.findall(text):  # Each character, and each pair of neighbours.
            pieces.update(run)
            pieces.update(first + second for first, second in pairwise(run))
        words = _WORD.findall(_UNSPACED_RUN.sub(" ", text))
    return pieces | {_singular(word)[:_LONGEST_WORD] for word in set(words)}


def _singular(word: str) -> str:
    is_plural = len(word) > 3 and word.endswith("s") and not word.endswith("ss")
    return word[:-1] if is_plural else word


@lru_cache(4096)
def term_of(dimension: str, value: str = "") -> str:
    """Make the term for a filter. No word has an underscore, so text can't pose as one."""
    return f"_{stable_id(dimension, key(value))[:14]}"


def terms_of(result: Result, thumb: Thumb | None = None) -> set[str]:
    """List all that a Result can be found by. Passages and earlier turns are left out."""
    record = result.record
    texts = [record.input or "", record.output, result.feedback_text]
    texts += [call.name for call in record.tool_calls]
    texts += [f"{error.step} {error.message}" for error in record.errors]
    terms: set[str] = set()
    for text in texts:
        words = words_in(text)
        terms.update(words if len(words) <= _MOST_WORDS else sorted(words)[:_MOST_WORDS])
        if len(terms) > 2 * _MOST_WORDS:
            break
    facets = [
        Facet("app", record.app),
        Facet("verdict", result.review_result),
        Facet("kind", kind_of(result)),
        *labels_of(result, thumb),
        *marks_of(result),
    ]
    if result.in_live_sample:
        facets.append(Facet("sampled"))
    return terms.union(term_of(*facet) for facet in facets)
