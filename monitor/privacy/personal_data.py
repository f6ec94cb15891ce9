"""Finds keys, email addresses, card numbers and phone numbers in text.

An RE2 pattern finds each candidate, and a function then tells it from the ordinary text that
looks like it, such as a decimal or a line of code.
"""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import NamedTuple

from monitor.common.patterns import compile_pattern
from monitor.common.words import UNSPACED

_CONTEXT = 200  # The characters on each side of a candidate that its test may read.
_GAP = r"[ .\x{a0}\x{202f}\x{2010}-\x{2015}\x{2212}\x{30fc}-]"
# Korean has spaces, but its particles attach to whatever they follow.
_ATTACHED = rf"{UNSPACED}\p{{Hangul}}"
_LETTER = rf"(?:[^\PL{_ATTACHED}]|[^\PM{_ATTACHED}])"
_DOMAIN_LABEL = rf"(?:(?:[\w-]|{_LETTER})+|[{_ATTACHED}]+)"
_TOP_LEVEL = rf"(?:{_LETTER}{{2,}}|中国|中國|公司|网络|香港|台灣|台湾|みんな|コム|한국|ไทย)"
_BARE_VALUE = rf"""[^\s"',;。、{_ATTACHED}]"""

# Full-width characters, and the digits of every script.
_FOLDABLE = re.compile(r"[^\x00-\x7f](?<=[\d\uff01-\uff5e\u3000])")
_LABELLED = re.compile(r"(?P<label>.*?)(?P<sign> ?[:=] ?)(?P<value>.*)", re.DOTALL)
_CALL = re.compile(
    r"[A-Za-z_]\w*(?:\.\w+)*(?:\(.*?\)|\[.*?\]|[(\[](?=[\n\ue000]|$))(?![^\s\ue000.,;:)\]}`\"])"
)
_PLACEHOLDER = re.compile(r"(?:\$\{\w+\}|\$[A-Z_]+|\{\{?[\w.]+\}?\}|<[A-Za-z_-]+>)\W*")
_ATTRIBUTE = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]+)+")
_SECRETS_NAME = re.compile(r"(?:key|token|secret|passw(?:or)?d)$", re.IGNORECASE)
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]*(?:[ _-][a-z]{1,14})+\.?")
_DECIMAL_POINT = re.compile(r"\d\.$")
_DECIMALS = re.compile(r"(?=.*\.)\d+(?:\.\d+)?(?: \d+(?:\.\d+)?)*")
_THOUSANDS = re.compile(r"\+(\d{1,3})(?:[ .\xa0\u202f]\d{3})+")
_SIGNED_DECIMAL = re.compile(r"\+(\d+)\.(\d+)")
_SHORT_NUMBER_COUNTRIES = ("298", "299", "376", "687")  # Their phone numbers have six digits.


class Candidate(NamedTuple):
    before: str
    text: str
    after: str


class _Kind(NamedTuple):
    name: str
    patterns: tuple[str, ...]
    is_real: Callable[[Candidate], bool] = lambda _: True


def _is_literal_secret(found: Candidate) -> bool:
    """Tell `token = 8f3a...` from code that computes a token or names one."""
    parts = _LABELLED.fullmatch(found.text)
    assert parts
    label = parts["label"].lower()
    value = parts["value"].partition("\ue000")[0]
    if "=" in value:  # It may hold another labelled secret.
        return bool(re.search(r"(?i)(?:key|token|secret|passw(?:or)?d)=", value)) or not (
            _CALL.match(value + found.after)
        )
    if _CALL.match(parts["value"] + found.after) or _PLACEHOLDER.fullmatch(value.strip("\\\"'")):
        return False
    name = value.rstrip(")]}`.")
    if _ATTRIBUTE.fullmatch(name):
        return parts["sign"] != " = " and not _SECRETS_NAME.search(name)
    return "=" not in parts["sign"] or not (
        name == label or re.fullmatch(r"[a-z_]+(?:_t|T)oken", name)
    )


def _is_fraction(found: Candidate) -> bool:
    return found.text.isdigit() and bool(_DECIMAL_POINT.search(found.before[-2:]))


def _holds_card(found: Candidate) -> bool:
    """Say whether some neighbouring groups are a card number. A security code may follow one."""
    if _is_fraction(found):
        return False
    parts = re.split(r"(\D+)", found.text)
    groups = parts[::2]
    gaps = parts[1::2]
    return any(
        _is_card_number("".join(groups[start : start + count]))
        for start in range(len(groups))
        if len(groups[start]) >= 4
        for count in (1, 3, 4, 5)
        # Dots between only some of the groups make them a row of decimals.
        if len({gap == "." for gap in gaps[start : start + count - 1]}) < 2
    )


def _is_card_number(number: str) -> bool:
    if not (13 <= len(number) <= 19 and "22" <= number[:2] <= "69"):
        return False
    digits = [int(digit) for digit in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_phone(found: Candidate) -> bool:
    """Tell a phone number from a decimal, a sum, or an amount with a plus sign."""
    text = found.text
    digits = sum(map(str.isdigit, found.text))
    if not text.startswith("+"):
        return not _is_fraction(found) and not _DECIMALS.fullmatch(text)
    if found.before[-1:].isdigit() or text.startswith("+0"):
        return False
    if amount := _THOUSANDS.fullmatch(text):
        return amount[1] in _SHORT_NUMBER_COUNTRIES or (digits >= 11 and amount[1][0] not in "17")
    if decimal := _SIGNED_DECIMAL.fullmatch(text):  # Domain registries write +44.2079460958.
        return len(decimal[1]) <= 3 and 8 <= len(decimal[2]) <= 11 and digits >= 10
    return True


# In the order that they are applied: a key may hold digits, and a card looks like a phone number.
_KINDS = (
    _Kind("key", (r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:-?[^-])*(?:-----END [A-Z ]*-----)?",)),
    _Kind(
        "key",
        (
            r"""(?i:(?:api|access|secret)[ _-]?key|secret|token|passw(?:or)?d)\\?["']? ?[:=] ?"""
            rf"""(?:\\?"[^"\n]{{8,}}"|\\?["']?{_BARE_VALUE}{{8,}})""",
        ),
        _is_literal_secret,
    ),
    _Kind(
        "key",
        (
            r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|gsk_"
            r"|whsec_|AIza)[\w-]{16,}",
            r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
            r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
            r"\b(?:[Bb]earer|Authorization: Basic) [\w.~+/=-]{16,}",
            r"://[^\s:/@]*:[^\s/@]+@",
        ),
        lambda found: not _PLAIN_WORDS.fullmatch(found.text),
    ),
    _Kind(
        "email",
        (
            # Nothing shows where a name in Chinese begins, so a name's length of it is masked.
            rf"(?:(?:\w|{_LETTER})(?:[\w.%+'-]|{_LETTER})*|[{_ATTACHED}]{{1,6}})"
            rf"(?:@|%40)(?:{_DOMAIN_LABEL}\.)+{_TOP_LEVEL}",
        ),
    ),
    _Kind(
        "card", (rf"\b(?:\d{{13,19}}|\d{{3,6}}(?:{_GAP}{{1,2}}\d{{3,6}}){{2,}})\b",), _holds_card
    ),
    _Kind(
        "phone",
        (
            rf"\+\d(?:(?:{_GAP}|[()]){{0,2}}\d){{7,14}}\b",
            rf"(?:\(\d{{2,5}}\){_GAP}?\d?|\b(?:1{_GAP})?\d{{3}}{_GAP})\d{{3,4}}{_GAP}\d{{4}}\b",
            rf"\((?:\d{{2,3}}|0\d{{3,4}})\){_GAP}?\d{{6,9}}\b",
            rf"\b0[1-9]\d{{0,3}}{_GAP}\d{{3,4}}{_GAP}\d{{4}}\b",
            r"\b0[1-9]\d{1,3}[ -]?\d{3,4}[ -]?\d{4}\b|\b0\d{4} \d{3} ?\d{3}\b",
            rf"\b0\d(?:{_GAP}\d\d){{4}}\b",
        ),
        _is_phone,
    ),
)


class PersonalData:
    """Masks the named kinds of personal data, and leaves every other character as it was."""

    def __init__(self, names: Collection[str]) -> None:
        kinds = [kind for kind in _KINDS if kind.name in names]
        self._kinds = [(kind, compile_pattern("|".join(kind.patterns))) for kind in kinds]
        self._any = compile_pattern("|".join(each for kind in kinds for each in kind.patterns))

    def mask(self, text: str) -> str:
        folded = _fold(text)
        if not self._any.search(folded.encode()):
            return text
        for kind, pattern in self._kinds:
            spans = [
                (start, end)
                for start, end in (match.span() for match in pattern.finditer(folded))
                if kind.is_real(_candidate(folded, start, end))
            ]
            mask = f"[{kind.name.upper()}]"
            text = _replace(text, spans, mask)
            folded = _replace(folded, spans, mask)
        return text


def _candidate(text: str, start: int, end: int) -> Candidate:
    before = text[max(0, start - _CONTEXT) : start]
    return Candidate(before, text[start:end], text[end : end + _CONTEXT])


def _replace(text: str, spans: list[tuple[int, int]], mask: str) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return mask.join([text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])


def _fold(text: str) -> str:
    """Return a text of the same length in which the patterns can see what a reader sees."""
    # In JSON, such as a tool's arguments, the n of an escaped newline hides a word's start.
    for escape in ("\\n", "\\r", "\\t"):
        text = text.replace(escape, "\ue000\ue000")
    return text if text.isascii() else _FOLDABLE.sub(_as_ascii, text)


def _as_ascii(match: re.Match[str]) -> str:
    return str(int(match[0])) if match[0].isdecimal() else unicodedata.normalize("NFKC", match[0])
