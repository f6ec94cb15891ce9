"""Prints the public interface of the checkout in the working directory, as JSON.

Each promise is one string, so keeping them all is a comparison of sets. The snapshot is this
script's output for the release, run in the release's source folder with the release's Python.
"""

import ast
import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path

MODULES = ("monitor.messages", "monitor.errors", "monitor.client", "monitor.library")
SETTINGS = ("config", "rubric")


def table_rows(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| `")]


def commands(page):
    for section in page.split("\n## ")[1:]:
        yield (command := section.partition("\n")[0])
        for names, *_ in table_rows(section):
            yield from (f"{command} {name}" for name in re.findall("`(.*?)`", names))


def metrics(page):
    for name, kind, labels, *_ in table_rows(page):
        yield f"{name.strip('`')} {kind} {{{', '.join(sorted(labels.split(', ')))}}}"


def fields(schema, path, definitions):
    """Yield each key and its types, or each value of an enum."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for member in schema.get("anyOf") or schema.get("oneOf") or ():
        yield from fields(member, path, definitions)
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        yield from (f"{path} = {each}" for each in values)
    elif kinds := schema.get("type"):
        yield from (f"{path}: {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    properties = schema.get("properties", {})
    if kind := properties.get("type", {}).get("const"):
        path = f"{path}({kind})"
    for name, inner in properties.items():
        yield from fields(inner, f"{path}.{name}", definitions)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from fields(schema[key], f"{path}[]", definitions)


def defined_names(module):
    for node in ast.parse(inspect.getsource(import_module(module))).body:
        is_alias = isinstance(node, ast.Assign) and not node.targets[0].id.isupper()
        name = node.targets[0].id if is_alias else getattr(node, "name", "_")
        if not name.startswith("_"):
            yield f"{module}.{name}"


def signature(name, function):
    """Yield what a caller relies on: positions, keywords, defaults, and what must be given."""
    parameters = list(inspect.signature(function).parameters.values())
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name} is {'async' if inspect.iscoroutinefunction(function) else 'sync'}"
    yield f"{name} requires ({', '.join(required)})"
    for position, each in enumerate(parameters):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} at {position}"
        yield f"{name} takes {each.replace(annotation=each.empty)}"


def python_api(name):
    module, _, attribute = name.rpartition(".")
    if (value := getattr(import_module(module), attribute, None)) is None:
        return
    yield name
    if inspect.isfunction(value):
        yield from signature(name, value)
    elif inspect.isclass(value):
        yield from (f"{name}.{field}" for field in getattr(value, "model_fields", ()))
        for base in value.__mro__:
            if issubclass(base, Exception):
                yield f"{name} is caught as {base.__name__}"
            for member in vars(base) if base.__module__.startswith("monitor") else ():
                found = getattr(value, member, None)
                if not re.match(r"_[^_]|model_|__hash__", member) and inspect.isfunction(found):
                    yield from signature(f"{name}.{member}", found)
                elif not member.startswith(("_", "model_")):
                    yield f"{name}.{member}"


def routes():
    """Yield the routes as the release declares them. Today's are asked of a running worker."""
    for file in Path("monitor").rglob("*.py"):
        prefix = ""
        for line in file.read_text().splitlines():
            if "pages.router(" in line:
                prefix = "/review"
            elif "APIRouter(" in line:
                prefix = "".join(re.findall(r'prefix="(.*?)"', line))
            elif route := re.search(r'@(?:router|app)\.(get|post|delete)\("(.*?)"', line):
                yield f"{route[1].upper()} {prefix}{route[2]}"


def interface(names):
    files = {
        path.name: text for path, text in import_module("docs.build_reference").generated().items()
    }
    found = {
        "commands": commands(files["commands.md"]),
        "metrics": metrics(files["metrics.md"]),
        "routes": routes(),
        "settings": [],
        "messages": [],
        "__all__": import_module("monitor").__all__,
        "names": names,
        "python": [promise for name in names for promise in python_api(name)],
    }
    for file, text in files.items():
        if (name := file.removesuffix(".json")) != file:
            schema = json.loads(text)
            keys = fields(schema, name, schema.get("$defs"))
            found["settings" if name in SETTINGS else "messages"] += keys
    return {part: sorted(set(promises)) for part, promises in found.items()}


if __name__ == "__main__":
    sys.path.insert(0, "")
    wanted = sys.argv[1:] or [name for module in MODULES for name in defined_names(module)]
    print(json.dumps(interface(wanted), indent=1))
