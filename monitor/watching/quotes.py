"""Takes forgotten results' quotes out of alerts, and out of checkpoints of version 1 or 2."""

import zlib
from collections.abc import Callable
from typing import Any

import orjson

from monitor.messages import Alert

IsForgotten = Callable[[str], bool]
"""Takes a Result's id."""


def without_examples(alert: Alert, is_forgotten: IsForgotten) -> Alert:
    kept = [example for example in alert.examples if not is_forgotten(example.result_id)]
    return alert.model_copy(update={"examples": kept})


def without_quotes(checkpoint: bytes, is_forgotten: IsForgotten) -> bytes:
    """Do the same to a checkpoint. It works on the JSON, so that each version stays as it is."""
    version, _, packed = checkpoint.partition(b":")
    try:
        stored = orjson.loads(zlib.decompress(packed))
    except (zlib.error, ValueError):
        return checkpoint  # It is no watcher's.
    if (cleared := _cleared(stored, is_forgotten)) == stored:
        return checkpoint
    return version + b":" + zlib.compress(orjson.dumps(cleared), 1)


def _cleared(value: Any, is_forgotten: IsForgotten) -> Any:
    if isinstance(value, dict):
        return {name: _cleared(each, is_forgotten) for name, each in value.items()}
    if not isinstance(value, list):
        return value
    kept = (each for each in value if not ((id := _quoted(each)) and is_forgotten(id)))
    return [_cleared(each, is_forgotten) for each in kept]


def _quoted(entry: Any) -> str | None:
    """Return the id of the Result that an alert's example or a window's excerpt quotes."""
    match entry:
        case {"result_id": str(id)} | [{"judging": _}, [str(id), *_]]:
            return id
    return None
