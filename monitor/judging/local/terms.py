"""Reduces English text to terms that compare equal: "Three returns" matches "3 returned"."""

import re
import unicodedata
from functools import lru_cache

NEGATION = "not"

_TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
# Accents, and a "no" or "not" that denies nothing in its sentence.
_IGNORED = re.compile(r"[\u0300-\u036f]|\bno(?= ?[,.!])|\bnot(?= only\b)")
_CONTRACTED_NOT = re.compile(r"\b(?:(can)(?:not| ?['’] ?t)|(wo)n['’]t)\b|(?<=\w) ?n ?['’] ?t\b")
_COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty"""
_TENS = "thirty forty fifty sixty seventy eighty ninety"
_SAME_AS = {word: str(number) for number, word in enumerate(_COUNTING.split())}
_SAME_AS |= {word: str(30 + 10 * place) for place, word in enumerate(_TENS.split())}
_SAME_AS |= {"never": NEGATION, "no": NEGATION}
# Grammar, and the words with which a writer joins facts. A paraphrase adds these freely.
_GLUE = """a an the this that these those it its they them their he him his she her we us our you
    your i me my who whom whose which what when where why how there here s t d m ll re ve
    am is are was were be been being become became have has had do does did can could may might
    must shall should will would and but or nor so if then than as because since while although
    though whether however also too either both each every any some all other another such same
    several various certain many much more most few less very just only even still often usually
    typically generally especially particularly specifically additionally well yes
    of to for in on at by from with without within into onto out up down off over under about
    around across through throughout between among during before after until against toward
    towards along via per due despite regarding according like
    include provide use make get take need help ensure involve allow refer depend follow
    known called based important specific additional overall example way
    passage document context information answer question summary article mention"""


def terms(text: str) -> list[str]:
    """Return the stems of the words, with numbers as digits and every negation as "not"."""
    folded = unicodedata.normalize("NFKD", text.casefold())
    plain = _IGNORED.sub("", folded)
    spelt_out = _CONTRACTED_NOT.sub(lambda m: f"{m[1] or ('will' if m[2] else '')} not", plain)
    return [_term(word) for word in _TERM.findall(spelt_out)]


def is_number(term: str) -> bool:
    return term[0].isdigit()


def is_content(term: str) -> bool:
    return term not in _glue()


@lru_cache(20_000)
def _term(word: str) -> str:
    from snowballstemmer.english_stemmer import EnglishStemmer

    if is_number(word):
        return re.sub(r"\.0+$", "", word.replace(",", ""))
    return _SAME_AS.get(word) or str(EnglishStemmer().stemWord(word[:40]))


@lru_cache(1)
def _glue() -> frozenset[str]:
    return frozenset(terms(_GLUE))
