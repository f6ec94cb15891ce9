"""Seals our own model calls, so that we know them again when a gateway logs them as input.

Judging those would never end. Each turn that we send begins with a line of tags, one for each
key that the process holds. A tag is a MAC of that turn's text, so a product's user can't make
one, and one that they have seen fits no other text.

A gateway may alter what it logs, and another deployment has other keys. No tag fits then, and the
record is judged like any other. So that this ends too, a call about a marked text also carries a
tag for its round: how many times in a row we have judged a marked text. Only a key can advance
it, and the last round is not judged.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile

import orjson

from monitor.common.clock import DAY_SECONDS
from monitor.common.limits import limit_reached
from monitor.common.text import whole_characters
from monitor.llm.cache_folder import cache_folder
from monitor.llm.fencing import Messages
from monitor.messages import Record

MARK = "[judge-monitor call]"
SEAL_LINE = re.compile(rf"{re.escape(MARK)}(?P<tags>(?: [a-p]{{12}})*)")
LAST_ROUND = 3
_SHORTEST_SECRET = 16  # A shorter key is a stand-in that anyone could guess, such as "ollama".
_TAG_BYTES = 6
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # Digits might be masked as a number.
_BETWEEN_TURNS = re.compile(
    rf"(?:\A|\n)(?:\[?(?:system|user|assistant|human)\]?:?\s*)?(?={re.escape(MARK)})", re.I
)


def new_secret() -> str:
    return secrets.token_hex(32)


class Seal:
    """Holds the keys, seals prompts with them, and recognises the logs of those prompts.

    Two processes know each other's calls if they have any secret in common: the judge's API key,
    the deployment's secret on the state topic, or the one in this machine's cache folder.
    """

    def __init__(self) -> None:
        self._shared_keys: list[bytes] = []
        self._latest_round = 0

    def add_secret(self, secret: str) -> None:
        """Also seal and recognise with a secret that other processes have, unless it is weak."""
        key = _key_from(secret)
        if len(secret) >= _SHORTEST_SECRET and key not in self._shared_keys:
            self._shared_keys.append(key)

    def apply(self, messages: Messages, *, is_probe: bool) -> Messages:
        """Seal every turn, since some logs keep only the system turn or the last user turn.

        A probe has the round of the call that led to it, or it would start the count anew.
        """
        texts = [turn["content"] for turn in messages]
        if not is_probe:
            self._latest_round = self._next_round(texts)
        round_tags = self._round_tags(self._latest_round, _today()) if self._latest_round else []
        sealed = []
        for turn, text in zip(messages, texts, strict=True):
            line = " ".join([MARK, *round_tags, *self._text_tags(text)])
            sealed.append({"role": turn["role"], "content": f"{line}\n{text}"})
        return sealed

    def is_own_call(self, record: Record) -> bool:
        """Say whether the record is a log of one of our calls: all that led to it is sealed."""
        texts = [turn.content for turn in record.messages if turn.content]
        if record.input:
            texts.append(record.input)
        if not any(MARK in text for text in texts):
            return False
        if all(self._is_all_sealed(text) for text in texts):
            return True
        if self._round_of(texts) < LAST_ROUND:
            return False
        limit_reached(
            "own_call_rounds",
            "Model calls of a monitor are logged to the input topic with their text altered, or by"
            " a deployment with another API key. They are judged a few times over before they are"
            " recognised. Leave them out of the gateway's log, or skip them with a sampling rule.",
        )
        return True

    @cached_property
    def _machine_key(self) -> bytes:
        return _key_from(_machine_secret())

    @property
    def _keys(self) -> list[bytes]:
        return [*self._shared_keys, self._machine_key]

    def _is_all_sealed(self, text: str) -> bool:
        """Check a logged text, which is one turn or a whole chat in one string."""
        if self._is_sealed(text):
            return True
        turns = _turns_in_json(text) or list(filter(None, _BETWEEN_TURNS.split(text)))
        return bool(turns) and all(self._is_sealed(turn) for turn in turns)

    def _is_sealed(self, turn: str) -> bool:
        turn = turn.lstrip()
        line = SEAL_LINE.match(turn)
        if not line:
            return False
        return not set(line["tags"].split()).isdisjoint(self._text_tags(turn[line.end() :]))

    def _next_round(self, texts: list[str]) -> int:
        if not any(MARK in text for text in texts):
            return 0
        return min(self._round_of(texts) + 1, LAST_ROUND)

    def _round_of(self, texts: Iterable[str]) -> int:
        """Return the highest round that one of our tags names anywhere in the texts, or else 0."""
        found = set(_tags_in(texts))
        today = _today()
        for number in range(LAST_ROUND, 0, -1):
            ours = self._round_tags(number, today) + self._round_tags(number, today - 1)
            if not found.isdisjoint(ours):
                return number
        return 0

    def _text_tags(self, text: str) -> list[str]:
        digest = hashlib.sha256(whole_characters(text).strip().encode()).digest()
        return [_tag(key, digest) for key in self._keys]

    def _round_tags(self, number: int, day: int) -> list[str]:
        """These fit any text, so they name a day and expire."""
        return [_tag(key, f"round {number} of day {day}".encode()) for key in self._keys]


def _key_from(secret: str) -> bytes:
    return hashlib.sha256(f"judge-monitor seal {secret}".encode(errors="replace")).digest()


def _tag(key: bytes, message: bytes) -> str:
    mac = hashlib.blake2b(message, key=key, digest_size=_TAG_BYTES)
    return mac.hexdigest().translate(_AS_LETTERS)


def _tags_in(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        for line in SEAL_LINE.finditer(text):
            yield from line["tags"].split()


def _today() -> int:
    return int(time.time() // DAY_SECONDS)


def _turns_in_json(text: str) -> list[str]:
    """List the turns of a chat that was logged as JSON text, if the text holds nothing else."""
    try:
        chat = orjson.loads(text)
    except orjson.JSONDecodeError:
        return []
    if isinstance(chat, dict) and chat.keys() == {"messages"}:
        chat = chat["messages"]
    if not isinstance(chat, list) or not all(map(_is_plain_turn, chat)):
        return []
    return [turn["content"] for turn in chat]


def _is_plain_turn(turn: object) -> bool:
    match turn:
        case {"role": "system" | "user" | "assistant", "content": str(), **others}:
            return not others
    return False


def _machine_secret() -> str:
    """Read the secret that this user's processes share, or make it. It need not be kept."""
    secret = new_secret()
    with suppress(OSError, RuntimeError):  # There may be no home folder, or a read-only one.
        path = cache_folder() / "seal-secret"
        if not path.exists():
            _create_whole(path, secret)
        kept = path.read_text(errors="replace").strip()
        if len(kept) >= _SHORTEST_SECRET:
            return kept
    return secret


def _create_whole(path: Path, text: str) -> None:
    """Create a private file in one step. If another process is first, its file stands."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(text)
        draft.flush()
        path.hardlink_to(draft.name)
