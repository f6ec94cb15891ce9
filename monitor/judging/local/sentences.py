"""Splits text into sentences, and leaves out those that are only manners.

A change here would move the scores of saved baselines.
"""

import re
import textwrap
from collections.abc import Sequence

MAX_SENTENCE_CHARS = 500

_WORD = re.compile(r"[^\W_]+")
_LIST_MARK = re.compile(r"^\s*(?:[-*+•>]|#+|\d{1,2}[.)])\s+")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\.\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!\bMrs\.)(?<=[.!?])\s+"
    r"|(?<=[.!?][\"”)])\s+(?=[A-Z])"
)
# The model takes these for part of the claim, and finds no support for the regret or the "yes".
_OPENER = re.compile(
    r"^(?:(?:yes|yeah|no|oh|well|ok|okay|sure|sorry|actually|of course|good news) ?[,:] "
    r"|(?:un)?fortunately ?,? |i['’]m (?:afraid|sorry),? (?:but |that )?)+(?=\w)",
    re.IGNORECASE,
)
_STOP = """a an the and but or so if of to for in on at out about with that this it s t d m ll re ve
    i me my we us our you your is am are be was there have has do does don can could would will any
    very much more other further else just here again today day great good nice how what not no
    yes yeah oh well he she they did n right true"""
# A sentence with only these beside the stop words states no fact.
_COURTESIES = """hi hello hey thanks thank welcome sorry apologies apologize apologise please sure
    certainly course glad happy hope help helps helpful assist let know hear question questions
    asking reaching contacting patience trouble inconvenience anything need ask regards
    afraid unfortunately information answer"""
_STOP_WORDS = frozenset(_STOP.split())
_COURTESY_WORDS = frozenset(_COURTESIES.split())


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def sentences(text: str) -> list[str]:
    """Split text into sentences. A line break ends one too, and a very long one is cut up."""
    return [
        piece
        for line in text.splitlines()
        for sentence in _SENTENCE_END.split(_LIST_MARK.sub("", line))
        for piece in _pieces(sentence.strip())
        if _WORD.search(piece)
    ]


def _pieces(sentence: str) -> list[str]:
    if len(sentence) <= MAX_SENTENCE_CHARS:
        return [sentence]
    return textwrap.wrap(sentence, MAX_SENTENCE_CHARS)


def without_courtesies(split: Sequence[str]) -> list[str]:
    """Return the distinct sentences, without courtesies. "Yes, it is." joins its neighbour."""
    found: list[str] = []
    fragment = ""
    for sentence in dict.fromkeys(split):
        substance = set(words(sentence.casefold().replace("feel free", "please"))) - _STOP_WORDS
        if substance and substance <= _COURTESY_WORDS:
            continue
        claimed = _OPENER.sub("", sentence) if len(substance) > 2 else sentence
        fragment = f"{fragment} {claimed}".lstrip()
        if len(substance) > 1 or len(fragment) > MAX_SENTENCE_CHARS:
            found.append(fragment)
            fragment = ""
    if fragment:
        found.append(f"{found.pop()} {fragment}" if found else fragment)
    return found
