import asyncio
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import console
from monitor.cli.options import ConfigOption
from monitor.cli.reading import AuditedFile
from monitor.cli.starter_rubric import named_after, rubric_for, starter_text
from monitor.common.text import counted, one_line
from monitor.config.sections import Config
from monitor.errors import Skipped, UsageError
from monitor.intake.proposal.candidates import CandidateMapping
from monitor.intake.proposal.details import RELEASE, has_detail
from monitor.intake.proposal.printing import as_yaml
from monitor.intake.proposal.trial import propose_details, try_out, with_any_dates
from monitor.messages import Record
from monitor.privacy.outbound import OutboundMask

_INTAKE_EXAMPLE = "# intake: {unit: call}  "
_LOST_WITHOUT = {
    "app": "they all count as the app in intake.default_app",
    "context": "the judge can't hold an answer against retrieved passages",
    RELEASE: "a release gets no verdict, and no alert can name it",
    "user_id": "an incident can't count its users, and `forget` can't find one",
    "latency_ms": "a slower product pages nobody",
}


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The folder in which to write the two files.")
    ] = Path(),
    config_path: ConfigOption = None,
    logs: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Fit the two files to these logs, with a mapping if they need one.",
        ),
    ] = None,
) -> None:
    """Write a commented monitor.yaml and rubric.yaml. Nothing is overwritten."""
    config_path = config_path or folder / "monitor.yaml"
    rubric_path = config_path.parent / "rubric.yaml"
    for path in (config_path, rubric_path):
        if path.exists():
            raise UsageError(f"{path} exists already. Move it away, or name another folder.")
    config = starter_text("monitor.yaml")
    rubric = starter_text("rubric.yaml")
    if logs:
        mapping, records = asyncio.run(_fit(logs))
        config = _with_mapping(config, mapping) if mapping else config
        rubric, reasons = rubric_for(records)
        if reasons:
            console().print(f"The rubric is fitted to what the logs hold: {', '.join(reasons)}.")
        _say_what_is_lacking(records)
        rubric = named_after(config_path.parent, rubric)
    try:
        config_path.parent.mkdir(parents=True, exist_ok=True)
        config_path.write_text(config, encoding="utf-8")
        rubric_path.write_text(rubric, encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"Can't write in {config_path.parent}: {error.strerror}. Name another folder."
        ) from None
    option = "" if config_path == Path("monitor.yaml") else f" -c {config_path}"
    console().print(f"Wrote {config_path} and {rubric_path}.")
    if logs and logs != "-":
        console().print(f"To see the records, run\n  monitor inspect {logs} --explain{option}")
    console().print(
        f"Next: set your brokers, topic and judge in {config_path}, export OPENAI_API_KEY,"
        " and run\n"
        f"  monitor check{option}\n  monitor run{option}"
    )


async def _fit(logs: str) -> tuple[CandidateMapping | None, list[Record]]:
    """Find the mapping that the logs need, if any, and the records that a sample then gives."""
    config = Config()
    file = AuditedFile(logs, config)
    problem = None
    async for entry in file.entries():
        if entry.problem and (problem is None or isinstance(problem, Skipped)):
            problem = entry.problem
    messages = file.review.sample.messages
    mapping = file.verdict.proposal or await propose_details(messages, config.intake)
    trial = await try_out(
        messages, with_any_dates(config.intake), mapping or CandidateMapping(0, {})
    )
    if not trial.records:
        cause = f" {one_line(str(problem), 500)}" if problem else " Check the file."
        raise UsageError(f"No record could be read from {logs}, so nothing was written.{cause}")
    read = f"{counted(len(trial.records), 'record')} from a sample of {logs}"
    if mapping:
        console().print(f"This mapping reads {read}. Check its paths:\n")
        console().print(f"{as_yaml(mapping, OutboundMask().text)}\n")
    else:
        console().print(f"Read {read}. It needs no mapping.")
        for warning in file.verdict.warnings:
            console().print(f"Warning: {warning}")
    strict = await try_out(messages, config.intake, mapping or CandidateMapping(0, {}))
    if strict.errors:
        lines = counted(strict.errors, "line")
        cause = one_line(str(strict.first_problem), 500)
        console().print(f"Warning: {lines} of the sample can't be read. {cause}")
    return mapping, trial.records


def _say_what_is_lacking(records: list[Record]) -> None:
    lacking = [key for key in _LOST_WITHOUT if not any(has_detail(one, key) for one in records)]
    if lacking:
        console().print("No record has these. If your logs do, add paths under intake.mapping.")
    for key in lacking:
        console().print(f"  {key}: without it, {_LOST_WITHOUT[key]}")


def _with_mapping(config: str, mapping: CandidateMapping) -> str:
    """Add the mapping, without sample values, since a config is shared more widely than logs."""
    section = as_yaml(mapping, None)
    return config.replace(_INTAKE_EXAMPLE, f"{section}\n  # unit: call          ", 1)
