"""Finds the claims in an answer: what is left without its manners, lead-ins and citations."""

import re

from monitor.judging.local.sentences import sentences, without_courtesies, words

_SOURCE = r"(?:passages?|documents?|contexts?|sources?|articles?|texts?|excerpts?|information)"
_GIVEN = r"(?:provided|given|above|available|retrieved)"
_NUMBERS = r"(?: #?\d{1,2}\b(?:(?:,|,? and| &) (?:passage )?\d{1,2}\b)*)"
_THE_SOURCE = (
    rf"(?:(?:the|these|this|both) )?(?:information (?:{_GIVEN} )?(?:in|from) (?:the )?)?"
    rf"(?:{_GIVEN} )?{_SOURCE}\b{_NUMBERS}?(?: {_GIVEN})?"
)
_SAYS = (
    r"(?:state|mention|say|note|suggest|explain"
    r"|describe|indicate|highlight|discuss)(?:s|e?d|es)?"
)
_MARKUP = re.compile(
    r"```\w*|\*\*|__|`|\[\^?\d{1,2}(?:, ?\d{1,2})*\]|(?<=\])\(https?://[^\s)]{0,500}\)"
)
_ATTRIBUTION = re.compile(
    rf"\((?:see |from |source: )?{_THE_SOURCE}\)"
    rf"|\b(?:based (?:solely )?on|according to|(?:as )?(?:per|{_SAYS} in))"
    rf" {_THE_SOURCE}(?:,|(?=[.:)]|$))"
    rf"|^(?:based on|according to) {_THE_SOURCE}"
    rf"|\b{_THE_SOURCE} (?:also )?{_SAYS}\b(?: that)?"
    rf"|\b(?:in |from )?(?:passage|document|source)s?{_NUMBERS}:?"
    r"|^step \d{1,2}[:.]|^\d{1,2}[.)]$",
    re.IGNORECASE,
)
_CONNECTIVE = re.compile(
    r"^(?:\W*(?:additionally|also|however|therefore|overall|finally|furthermore|moreover|so|thus"
    r"|first(?:ly)?|second(?:ly)?|third(?:ly)?|lastly|next|then|alternatively|note"
    r"|in (?:summary|conclusion|addition|short)|for (?:example|instance))[,:]"
    r"|\W*it(?: is|['’]s) (?:important to (?:note|mention)|worth noting|clear) that"
    r"|\W*it (?:appears|seems) that)*"
    r"[\s,:]*",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"\b(?:here(?: is| are|['’]s)|follow(?:s|ing)?|steps|includ(?:e|es|ing)|such as|are)\b",
    re.IGNORECASE,
)
_NOT = r"(?:\bnot|n['’]t|\bcannot|\bunable to)"
_TELL = r"(?:provide|mention|specif|contain|say|state|include|give|address|offer|cover|discuss)"
_ABSTENTION = re.compile(
    rf"\b{_SOURCE}(?: {_GIVEN})? (?:do|does|did) ?{_NOT} (?:\w+ly )?{_TELL}"
    rf"|\bnone of {_THE_SOURCE}"
    rf"|{_NOT} (?:\w+ly )?(?:mentioned|specified|stated)\b"
    rf"|{_NOT} (?:\w+ly )?(?:provided|given|included|found) in {_THE_SOURCE}"
    rf"|(?:\bI(?:['’]m)? (?:\w+ )?\w*{_NOT}|^unable to)"
    r" (?:\w+ly )?(?:answer|determine|find|provide|tell|say)\b"
    rf"|(?:\bno|{_NOT} (?:have|find|enough))(?: \w+){{0,2}} (?:information|mention|details)\b",
    re.IGNORECASE,
)
_CONTRAST = re.compile(r"; |,? (?:but|however,?|although|though) ", re.IGNORECASE)
_HEADING_WORDS = 5


def claims_of(output: str) -> list[str]:
    """Return the distinct sentences of an answer that state something, in their order."""
    stated = (_stated(sentence) for sentence in sentences(_MARKUP.sub("", output)))
    return without_courtesies([sentence for sentence in stated if words(sentence)])


def _stated(sentence: str) -> str:
    """Return the part of a sentence that makes a claim, which may be nothing."""
    sentence = " ".join(sentence.split())
    if _ABSTENTION.search(sentence):
        sentence = " ".join(c for c in _CONTRAST.split(sentence) if not _ABSTENTION.search(c))
    sentence = _CONNECTIVE.sub("", " ".join(_ATTRIBUTION.sub(" ", sentence).split()))
    introduces = sentence.endswith(":") and not any(map(str.isdigit, sentence))
    if introduces and (_LEAD_IN.search(sentence) or len(words(sentence)) <= _HEADING_WORDS):
        return ""
    return re.sub(r"[ ,]+(?=[.,!?](?: |$))", "", sentence)
