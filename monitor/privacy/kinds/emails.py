"""Finds email addresses, in any script."""

from monitor.privacy.kinds.finder import ATTACHED, Finder

_LETTER = rf"(?:[^\PL{ATTACHED}]|[^\PM{ATTACHED}])"
# Nothing shows where a name in Chinese begins, so a name's length of it is masked.
_NAME = rf"(?:(?:\w|{_LETTER})(?:[\w.%+'-]|{_LETTER})*|[{ATTACHED}]{{1,6}})"
_DOMAIN_LABEL = rf"(?:(?:[\w-]|{_LETTER})+|[{ATTACHED}]+)"
_TOP_LEVEL = rf"(?:{_LETTER}{{2,}}|中国|中國|公司|网络|香港|台灣|台湾|みんな|コム|한국|ไทย)"

EMAILS = Finder("email", (rf"{_NAME}(?:@|%40)(?:{_DOMAIN_LABEL}\.)+{_TOP_LEVEL}",))
