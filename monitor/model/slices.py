"""A slice is a part of an app's traffic: one model, one value of a tag, or one theme."""

from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import CoreSchema

from monitor.common.text import one_line, shorten
from monitor.messages import Record, Theme
from monitor.model.stored import stored_as_text

_SEPARATOR = "\n"  # In storage, between a slice's dimension and its value.
_THEME_MARK = "theme\x1f"  # In storage, before a theme's id. A tag may be called theme too.
_REMEMBERED = 4096  # Equal slices share one object, since every remembered result holds some.


class SliceKind(StrEnum):
    WHOLE = "whole"
    MODEL = "model"
    TAG = "tag"
    THEME = "theme"


class Slice(NamedTuple):
    dimension: str
    """`model`, `theme`, or a tag's name."""
    value: str
    kind: SliceKind
    theme_id: str = ""

    @property
    def is_theme(self) -> bool:
        return self.kind is _THEME

    @property
    def title(self) -> str:
        value = one_line(self.value, 60)
        if self.is_theme:
            return f'theme "{value}"'
        return f"{one_line(self.dimension, 60)} {value}"

    def as_suspect(self) -> dict[str, str]:
        """Return the form in which an Alert names it."""
        return {self.dimension: self.value}

    def holds(self, record: Record) -> bool:
        """Say whether a record has this model, or this value of a tag."""
        own = record.model if self.kind is SliceKind.MODEL else record.tags.get(self.dimension)
        return own is not None and shorten(own) == self.value

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return stored_as_text(cls, _from_stored, _to_stored)


_THEME = SliceKind.THEME
WHOLE = Slice("", "", SliceKind.WHOLE)
"""All of an app's traffic."""


@lru_cache(_REMEMBERED)
def _shared(where: Slice) -> Slice:
    return where


def slice_of(dimension: str, value: str) -> Slice:
    """Return the slice of one model, if the dimension is `model`, or else of one tag's value."""
    kind = SliceKind.MODEL if dimension == "model" else SliceKind.TAG
    return _shared(Slice(dimension, shorten(value), kind))


def slice_of_theme(theme: Theme) -> Slice:
    return _shared(Slice("theme", shorten(theme.name), _THEME, one_line(theme.id, 40)))


def _to_stored(where: Slice) -> str:
    if where == WHOLE:
        return ""
    dimension = _THEME_MARK + where.theme_id if where.is_theme else where.dimension
    return dimension + _SEPARATOR + where.value


def _from_stored(text: str) -> Slice:
    if not text:
        return WHOLE
    dimension, _, value = text.partition(_SEPARATOR)
    if dimension.startswith(_THEME_MARK):
        return slice_of_theme(Theme(id=dimension.removeprefix(_THEME_MARK), name=value))
    return slice_of(dimension, value)
