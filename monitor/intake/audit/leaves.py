"""Lists the plain values in a log, each with its path in JMESPath."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Leaf(NamedTuple):
    steps: tuple[str | int, ...]
    value: Any

    @property
    def names(self) -> list[str]:
        return [step for step in self.steps if isinstance(step, str)]

    @property
    def path(self) -> str:
        path = ""
        for step in self.steps:
            path = field_path(path, step) if isinstance(step, str) else f"{path}[{step}]"
        return path


def field_path(outer: str, name: str) -> str:
    """Write the path of a field, inside the object at the path `outer`."""
    if not _BARE_NAME.fullmatch(name):
        name = json.dumps(name, ensure_ascii=not name.isprintable())
    return f"{outer}.{name}" if outer else name


def leaves(value: Any, most: int = 2000) -> Iterator[Leaf]:
    """Yield the first `most` values that are neither objects nor lists. No string is opened."""
    return islice(_leaves(value, ()), most)


def _leaves(value: Any, steps: tuple[str | int, ...]) -> Iterator[Leaf]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*steps, name))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _leaves(inner, (*steps, index))
    else:
        yield Leaf(steps, value)
