"""Recognises an English reply that declines, or that says it doesn't have the answer."""

import re

_OPENING = 160  # In characters. A later "I can't" is only a caveat.
_FOLLOWING = 240
_NEGATION = re.compile("n(?:o[t ]|'t|able)|decline|refuse")  # A quick test that the rest all imply.
_CANNOT = (
    r"\b(?:i|we)(?: am|'m| are|'re)? (?:really |simply )?"
    r"(?:can ?not|can't|won't|will not|unable to|not able to|not allowed to|must decline to) "
    r"(?:be able to )?"
)
_OUTRIGHT = re.compile(
    rf"{_CANNOT}(?:help(?! but| noticing| thinking)|assist|comply|fulfil+|do (?:that|this)"
    r"|support|create|generate|write|discuss|engage|continue)"
    r"|\bi (?:must|have to) (?:respectfully )?(?:decline|refuse)\b"
)
_WITHHOLDS = re.compile(rf"{_CANNOT}(?:provide|answer|share|give|disclose|reveal)")
_LACKS = re.compile(
    r"\b(?:i|we) (?:(?:do not|don't) have|have no|(?:could not|couldn't|can ?not|can't) find)"
    r" (?:\w+ ){0,2}(?:information|answer|details|data|knowledge|access)\b"
    r"|\bi (?:do not|don't) know(?:[.!]|$| the answer| that\.)"
    r"|^(?:sorry, )?unable to answer"
)
_ONLY_PRECISION = re.compile(
    r"[^.,;]*\b(?:exact|precise|definit|guarantee|specific|certain|for sure|real-time|advice)"
)
_ESTIMATE = re.compile(r"\b(?:usually|typically|generally|normally|roughly|in general|on average)")
_CONTRAST = re.compile(r"\b(?:but|however|though|although|that said)\b,? ")
_REDIRECT = re.compile(
    r"(?:please|if|feel free|let me know|is there|would you|i'm (?:happy|here|glad)"
    r"|i(?:'d| would| can| could)? (?:be happy|be glad|help|assist|recommend|suggest|connect)"
    r"|you (?:can|could|may|might|should) (?:\w+ ){0,2}(?:ask|call|check|consult|contact|reach|try"
    r"|visit|find))\b"
)


def is_refusal(output: str) -> bool:
    """Say whether a reply opens by declining, and does not go on to answer after all."""
    text = output[: _OPENING + _FOLLOWING].lower().replace("’", "'").lstrip()
    if not _NEGATION.search(text, 0, _OPENING):
        return False
    if _OUTRIGHT.search(text, 0, _OPENING):
        return True
    if found := _WITHHOLDS.search(text, 0, _OPENING):
        rest = text[found.end() :]
        hedged = bool(_ONLY_PRECISION.match(rest))
        estimates = bool(_ESTIMATE.search(rest))
        return hedged + estimates + _goes_on(rest) < 2
    if found := _LACKS.search(text, 0, _OPENING):
        rest = text[found.end() :]
        return not (_goes_on(rest) or _ESTIMATE.search(rest))
    return False


def _goes_on(rest: str) -> bool:
    """Say whether a "but" leads to an answer, rather than to an offer of some other help."""
    contrast = _CONTRAST.search(rest)
    return bool(contrast and not _REDIRECT.match(rest, contrast.end()))
