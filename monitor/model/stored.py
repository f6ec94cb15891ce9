"""Lets pydantic store a type in a plainer form than it has in memory."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import CoreSchema, core_schema

Value = TypeVar("Value")


def stored_as(
    plain: CoreSchema, read: Callable[[Any], Value], write: Callable[[Value], Any]
) -> CoreSchema:
    to_plain = core_schema.plain_serializer_function_ser_schema(write, return_schema=plain)
    return core_schema.no_info_after_validator_function(read, plain, serialization=to_plain)


def stored_as_text(
    kind: type[Value], read: Callable[[str], Value], write: Callable[[Value], str]
) -> CoreSchema:
    """Store a small frozen type as text, so that it can be a key in JSON."""
    from_text = core_schema.no_info_after_validator_function(read, core_schema.str_schema())
    return core_schema.json_or_python_schema(
        json_schema=from_text,
        python_schema=core_schema.union_schema([core_schema.is_instance_schema(kind), from_text]),
        serialization=core_schema.plain_serializer_function_ser_schema(write),
    )
