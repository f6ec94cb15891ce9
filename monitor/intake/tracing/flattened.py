"""Rebuilds the lists that a convention flattens into numbered attributes."""

from collections.abc import Iterable
from typing import Any

from monitor.intake.conventions import KNOWN
from monitor.intake.values import Fields, as_list


def unflattened(attributes: Fields, prefix: str) -> list[Any]:
    """Rebuild the list that was flattened into `prefix.0.name`, `prefix.1.name` and so on."""
    tree: Fields = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) : len(prefix) + 1].isdecimal():
            *path, last = key[len(prefix) :].split(".")
            node = tree
            for name in path:
                if name not in KNOWN.flat_fillers:
                    if not isinstance(node.get(name), dict):
                        node[name] = {}
                    node = node[name]
            node.setdefault(last, value)
    return as_list(_with_lists(tree)) if tree else []


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_with_lists(node[name]) for name in sorted(node, key=int)]
    return {
        key: _with_lists(value) if type(value) is dict else value for key, value in node.items()
    }


def first_list(attributes: Fields, prefixes: Iterable[str]) -> list[Any]:
    """Rebuild the list under the first of these prefixes that has one."""
    for prefix in prefixes:
        found = unflattened(attributes, prefix)
        if found:
            return found
    return []
