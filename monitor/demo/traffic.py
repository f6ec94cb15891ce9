"""Support traffic in which a new model version starts inventing facts about refunds."""

import asyncio
import random
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import yaml
from pydantic import ValidationError

from monitor.errors import UsageError
from monitor.kafka.bus import Bus
from monitor.kafka.settings import KafkaSettings
from monitor.messages import Record

TOPIC = "llm.outputs"
OLD_MODEL = "helpdesk-v1"
NEW_MODEL = "helpdesk-v2"
BROKEN_KIND = "refunds"
BEFORE = 1000  # Enough for themes to be learnt, and then for each to get a baseline.
AFTER = 150
PLAYED_BEFORE = 300  # Enough for the baseline of a worker that runs elsewhere.
SPAN = timedelta(hours=23)
SECONDS_APART = 0.1
_INVENTS = 0.03
_INVENTS_WHEN_BROKEN = 0.9


def support_traffic(before: int) -> Iterator[Record]:
    """Yield the old model's records and then the new one's, the same ones every time.

    Nothing in a record tells which kind it is, or whether its reply was invented.
    """
    script = yaml.safe_load(files(__package__).joinpath("traffic.yaml").read_bytes())
    draw = random.Random(0)
    kinds = script["kinds"]
    # New ids, or a worker that saw an earlier run would take these for duplicates.
    run = secrets.token_hex(3)
    for number in range(before + AFTER):
        (kind,) = draw.choices(list(kinds), [each["share"] for each in kinds.values()])
        case = draw.choice(kinds[kind]["cases"])
        model = OLD_MODEL if number < before else NEW_MODEL
        invents = _INVENTS_WHEN_BROKEN if (model, kind) == (NEW_MODEL, BROKEN_KIND) else _INVENTS
        slots = {name: draw.choice(values) for name, values in script["slots"].items()}
        slots["order"] = draw.randrange(40_000, 90_000)
        yield Record(
            id=f"chat-{run}-{number + 1}",
            app="support",
            model=model,
            user_id=f"customer-{draw.randrange(10_000, 100_000)}",
            input=draw.choice(script["openings"]) + draw.choice(case["asks"]).format(**slots),
            output=case["invented" if draw.random() < invents else "faithful"].format(**slots),
            context=[passage.format(**slots) for passage in case["context"]],
        )


def last_day() -> list[Record]:
    """Return the demo's traffic, dated evenly over the day that ends now."""
    records = list(support_traffic(BEFORE))
    now = datetime.now(UTC)
    return [
        record.model_copy(update={"timestamp": now - SPAN * (1 - number / len(records))})
        for number, record in enumerate(records, 1)
    ]


async def play(bus: Bus, records: Iterable[Record], seconds_apart: float = 0) -> None:
    """Log each record as a product would. One that has no time gets the present."""
    await bus.partitions(TOPIC, create=True)
    for record in records:
        logged = record.model_copy(update={"timestamp": record.timestamp or datetime.now(UTC)})
        await bus.send(TOPIC, logged.model_dump_json(exclude_defaults=True).encode(), b"support")
        await asyncio.sleep(seconds_apart)


async def play_to(servers: str) -> None:
    """Send only the traffic, for a worker that runs elsewhere."""
    try:
        settings = KafkaSettings.model_validate({"bootstrap_servers": servers})
    except ValidationError:
        raise UsageError("Give --play-to as host:port, such as localhost:9092.") from None
    async with Bus(settings, give_up_after=60) as bus:
        await play(bus, support_traffic(PLAYED_BEFORE), SECONDS_APART)
