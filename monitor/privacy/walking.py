"""Visits every text of a message, so that a field which is added later is covered too."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel


def texts_of(message: BaseModel) -> list[str]:
    """List the strings in a message at any depth, with the keys of its mappings."""
    texts = []
    pending: list[Any] = list(vars(message).values())
    for value in pending:
        if not value:
            continue
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += [*value, *value.values()]
            pending += [as_labelled(name, item) for name, item in value.items()]
        elif isinstance(value, BaseModel):
            pending += vars(value).values()
    return texts


def as_labelled(name: str, value: Any) -> str:
    """Write a mapping's entry as one text, since its key may say that its value is a secret."""
    return f'"{name}": "{value}"' if isinstance(value, str) else ""


def with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Copy a field's value with each string changed, including the keys of its mappings."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [with_each_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(name): with_each_text(item, change) for name, item in value.items()}
    if isinstance(value, BaseModel):
        fields = {name: with_each_text(item, change) for name, item in vars(value).items()}
        return value.model_copy(update=fields)
    return value
