"""Reads the JSON in a line of an application's own log."""

import re

from monitor.intake.calls import Call, Item, calls_among
from monitor.intake.parsed import ParsedLog, Read

_LEVEL = r"(?:trace|debug|info|notice|warn|warning|error|critical|fatal)\b"
# What a logger writes before the message, apart from punctuation.
_LOGGERS_OWN = re.compile(
    rf"""
    \[ [^\]]{{0,80}} \]                            # a thread
    | (?<=[\d|-]\s) [\w-]+ [\s|-]+ (?={_LEVEL})    # a logger's name, before the level
    | \b {_LEVEL} : [\w.]+ :                       # Python's default, INFO:name:
    | \b \w+ (?: [.:] \w+ )+                       # a logger's name, or a time
    | \b {_LEVEL}
    | \b \d\w*
    | \b std(?:out|err) \s [FP] \b                 # a container runtime's stream
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_PREFIX = 300


def read_line(line: str, read: Read) -> ParsedLog | None:
    """Read the JSON that ends a line, after any time and level that stand first.

    After words of the application's own, as in `User said: {...}`, the JSON may be what a user
    typed. It then gives the judge its texts, but sets no label and causes no skip.
    """
    found = read(line) if line.lstrip().startswith(("{", "[")) else None
    brace = line.find("{")
    if found or brace <= 0:
        return found
    found = read(line[brace:])
    if found is None or _is_only_the_loggers(line[:brace]):
        return found
    texts: list[Item] = [
        Call(call.reply, call.prompt.without_labels(), logged=call.logged, origins=call.origins)
        for call in calls_among(found.items)
    ]
    return ParsedLog(found.format, texts) if texts else None


def _is_only_the_loggers(prefix: str) -> bool:
    if len(prefix) > _LONGEST_PREFIX or prefix.rstrip().endswith("="):
        return False
    return not any(map(str.isalpha, _LOGGERS_OWN.sub("", prefix)))
