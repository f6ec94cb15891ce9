"""Writes a rubric as YAML that a person can read and go on editing."""

import difflib
import re
from typing import Any

import yaml

from monitor.judging.rubric import Rubric


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent a list under its key, as the built-in rubrics do."""
        super().increase_indent(flow, False)

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, re.Pattern):
            return self.represent_scalar("tag:yaml.org,2002:str", data.pattern, "'")
        if isinstance(data, str) and ("\n" in data or len(data) > 80):
            return self.represent_scalar("tag:yaml.org,2002:str", data, ">")
        if isinstance(data, tuple):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        whole = isinstance(data, float) and data.is_integer()
        return super().represent_data(int(data) if whole else data)


def as_yaml(rubric: Rubric) -> str:
    fields = {"name": rubric.name, "scale": rubric.scale, "pass_at": rubric.pass_at}
    fields |= rubric.model_dump(by_alias=True, exclude_defaults=True)
    criteria: Any = fields.get("criteria", [])
    for criterion in criteria:
        if "levels" in criterion:
            criterion["levels"] = dict(sorted(criterion["levels"].items()))
    return yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=92)


def diff(before: Rubric, after: Rubric) -> str:
    old = as_yaml(before).splitlines()
    new = as_yaml(after).splitlines()
    return "\n".join(difflib.unified_diff(old, new, "before", "after", lineterm=""))
