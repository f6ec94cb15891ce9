from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, console
from monitor.errors import UsageError


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The folder in which to write the two files.")
    ] = Path(),
    config_path: ConfigOption = None,
) -> None:
    """Write a commented monitor.yaml and rubric.yaml. Nothing is overwritten."""
    config_path = config_path or folder / "monitor.yaml"
    targets = {"monitor.yaml": config_path, "rubric.yaml": config_path.parent / "rubric.yaml"}
    if there := [str(path) for path in targets.values() if path.exists()]:
        raise UsageError(f"{there[0]} exists already. Move it away, or name another folder.")
    try:
        config_path.parent.mkdir(parents=True, exist_ok=True)
        for name, path in targets.items():
            path.write_bytes((files("monitor.cli") / "starter" / name).read_bytes())
    except OSError as error:
        raise UsageError(
            f"Can't write in {config_path.parent}: {error.strerror}. Name another folder."
        ) from None
    option = "" if config_path == Path("monitor.yaml") else f" -c {config_path}"
    console().print(
        f"Wrote {config_path} and {targets['rubric.yaml']}.\n"
        "Next: set your brokers, topic and judge in the first, export OPENAI_API_KEY, and run\n"
        f"  monitor check{option}\n  monitor run{option}"
    )
