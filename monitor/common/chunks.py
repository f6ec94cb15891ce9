"""Cuts a long list into batches."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def chunks(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield the values `size` at a time. Python has `itertools.batched` only from 3.12."""
    return (values[start : start + size] for start in range(0, len(values), size))
