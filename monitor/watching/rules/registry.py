"""Finds the rule for each kind of alert. A kind with no file here is raised by another role."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import get_args

from monitor.messages import AlertKind
from monitor.watching.rules.rule import Rule


@cache
def rule_classes() -> dict[AlertKind, type[Rule]]:
    """Return the rules in the order of `AlertKind`, which is the order in which they run."""
    modules = {kind: f"monitor.watching.rules.{kind}" for kind in get_args(AlertKind)}
    return {kind: _rule_in(module, kind) for kind, module in modules.items() if find_spec(module)}


def _rule_in(module: str, kind: AlertKind) -> type[Rule]:
    for member in vars(import_module(module)).values():
        is_rule = isinstance(member, type) and issubclass(member, Rule)
        if is_rule and getattr(member, "kind", None) == kind:
            found: type[Rule] = member
            return found
    raise TypeError(f'{module} needs a subclass of Rule with `kind = "{kind}"`.')
