import asyncio
import re
from datetime import timedelta
from typing import Annotated

import typer

from monitor.cli.alerts_show import show
from monitor.cli.common import AlertIdArgument, ConfigOption, OutputOption, console, read_config
from monitor.cli.outputs import json_lines
from monitor.cli.sources import connect
from monitor.common.clock import DAY_SECONDS, HOUR_SECONDS
from monitor.common.text import one_line
from monitor.messages import Alert, AlertKind
from monitor.notifying.silences import Silence
from monitor.operations.alerts import (
    accept_alert,
    list_alerts,
    list_silences,
    silence_alerts,
    unsilence_alerts,
)

alerts = typer.Typer(help="List, explain, accept and silence alerts.", no_args_is_help=True)
AppOption = Annotated[str | None, typer.Option("--app", help="Only the alerts of this app.")]
KindOption = Annotated[AlertKind | None, typer.Option("--kind", help="Only alerts of this kind.")]
_SECONDS = {"s": 1, "m": 60, "h": HOUR_SECONDS, "d": DAY_SECONDS}


@alerts.command("list")
def list_command(
    config_path: ConfigOption = None,
    output: OutputOption = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also print the resolved alerts.")
    ] = False,
) -> None:
    """Print each Alert that is firing."""
    config = read_config(config_path, "kafka", writes=[output])

    async def fetch() -> tuple[list[Alert], list[Silence]]:
        async with connect(config) as bus:
            return await list_alerts(bus, resolved_too=everything), await list_silences(bus)

    found, silences = asyncio.run(fetch())
    with json_lines(output) as write:
        for alert in found:
            write(alert)
    for alert in found:
        line = f"{alert.id[:8]} {alert.status} {alert.kind} {alert.app}: {alert.summary}"
        console().print(one_line(line, 300))
    console().print(f"{sum(alert.status == 'firing' for alert in found)} firing.")
    for each in silences:
        console().print(f"Silenced: {each.describe()}.")


alerts.command()(show)


@alerts.command()
def accept(
    alert_id: AlertIdArgument,
    config_path: ConfigOption = None,
) -> None:
    """Resolve an alert, and take the level that raised it as the new normal."""
    config = read_config(config_path, "kafka")

    async def ask() -> str:
        async with connect(config) as bus:
            return (await accept_alert(bus, alert_id)).id

    console().print(f"Accepted {asyncio.run(ask())}. The watch role resolves it within seconds.")


def _duration(text: str) -> timedelta:
    if not re.fullmatch(r"(\d{1,7}(\.\d+)?[smhd]){1,4}", text):
        raise typer.BadParameter("write a duration like 90s, 30m, 1h30m or 2d")
    parts = re.findall(r"([\d.]+)(\w)", text)
    return timedelta(seconds=sum(float(number) * _SECONDS[unit] for number, unit in parts))


@alerts.command()
def silence(
    duration: Annotated[
        timedelta,
        typer.Option(
            "--for",
            parser=_duration,
            metavar="DURATION",
            help="How long the silence lasts, such as 30m.",
        ),
    ],
    config_path: ConfigOption = None,
    app: AppOption = None,
    kind: KindOption = None,
) -> None:
    """Hold deliveries back. What is still firing when the silence ends is delivered then."""
    config = read_config(config_path, "kafka")

    async def ask() -> Silence:
        async with connect(config) as bus:
            return await silence_alerts(bus, duration, app, kind)

    console().print(f"Silenced {asyncio.run(ask()).describe()}.")


@alerts.command()
def unsilence(
    config_path: ConfigOption = None, app: AppOption = None, kind: KindOption = None
) -> None:
    """End every silence, or those that name this app or kind."""
    config = read_config(config_path, "kafka")

    async def ask() -> tuple[list[Silence], list[Silence]]:
        async with connect(config) as bus:
            return await unsilence_alerts(bus, app, kind), await list_silences(bus)

    ended, left = asyncio.run(ask())
    console().print(f"Silences ended: {len(ended)}.")
    for each in left:
        console().print(f"Still silenced: {each.describe()}.")
