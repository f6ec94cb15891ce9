"""The dead letter's format: the original key and bytes, with headers that say what went wrong."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable

from monitor.common.text import one_line
from monitor.errors import RecordError
from monitor.intake.reader import Intake
from monitor.intake.runs.assemble import assemble_run
from monitor.kafka.plain_message import PlainMessage
from monitor.kafka.reader import KafkaMessage, place_of
from monitor.messages import Record
from monitor.pipeline.closed_runs import run_hash
from monitor.pipeline.inputs import read_message, ready_to_publish

Fetch = Callable[[str, int, int], Awaitable[KafkaMessage | None]]
_MOST_PLACES = 2000
_PLACE = re.compile(r"([\w.-]+):(\d+):(\d+)")


def headers_for(
    message: KafkaMessage, error: RecordError, indexes: list[int] | None
) -> dict[str, str]:
    """Describe the failure. `indexes` are the records that failed, when the others did not."""
    return {
        "monitor-version": "1",
        "monitor-reason": error.reason,
        "monitor-error": one_line(str(error), 1000).encode(errors="replace").decode(),
        "monitor-source": place_of(message),
        "monitor-timestamp": str(message.timestamp),
    } | ({"monitor-records": ",".join(map(str, indexes))} if indexes else {})


def run_headers(trace_id: str, places: list[str]) -> dict[str, str]:
    """Say where a run's spans are, for a letter that may not hold its text."""
    places = places if len(places) <= _MOST_PLACES else [*places[: _MOST_PLACES - 1], places[-1]]
    return {"monitor-run": run_hash(trace_id).hex(), "monitor-run-sources": ",".join(places)}


async def run_of(letter: KafkaMessage, intake: Intake, fetch: Fetch) -> Record | None:
    """Join the run of a letter that holds no text. Returns None for any other letter."""
    headers = {name: (value or b"").decode(errors="replace") for name, value in letter.headers}
    if letter.value or "monitor-run" not in headers:
        return None
    steps = []
    for topic, partition, offset in _PLACE.findall(headers.get("monitor-run-sources", "")):
        if not (message := await fetch(topic, int(partition), int(offset))):
            raise _source_gone(f"{topic}:{partition}:{offset}")
        steps += (await read_message(intake, message)).steps
    if ours := [s for s in steps if run_hash(s.trace_id).hex() == headers["monitor-run"]]:
        return ready_to_publish(assemble_run(ours), letter)
    raise RecordError("unreadable", "It is the dead letter of a run. Set intake.unit: run.")


def original_headers(message: KafkaMessage) -> dict[str, str]:
    """Keep the message's headers, which can say how to read it. They need not be text."""
    encoded = {name: b64encode(value or b"").decode() for name, value in message.headers}
    return {"monitor-headers": json.dumps(encoded)} if encoded else {}


async def original_of(letter: KafkaMessage, fetch: Fetch) -> tuple[KafkaMessage, set[int] | None]:
    """Return the message as it first came, and which of its records failed if not all did."""
    headers = {name: (value or b"").decode(errors="replace") for name, value in letter.headers}
    try:
        topic, *numbers = headers["monitor-source"].split(":")
        partition, offset = map(int, numbers)
        timestamp = int(headers.get("monitor-timestamp", letter.timestamp))
        indexes = headers.get("monitor-records")
        wanted = set(map(int, indexes.split(","))) if indexes else None
        encoded = json.loads(headers.get("monitor-headers", "{}"))
        own = [(name, b64decode(value)) for name, value in encoded.items()]
    except (KeyError, ValueError, TypeError, AttributeError):
        raise RecordError(
            "unreadable",
            "It lacks the headers of a dead letter. Only the worker should write to the"
            " dead-letter topic.",
        ) from None
    if letter.value:
        return PlainMessage(
            topic, partition, offset, timestamp, letter.key, letter.value, own
        ), wanted
    if source := await fetch(topic, partition, offset):
        return source, wanted
    raise _source_gone(f"{topic}:{partition}:{offset}")


def _source_gone(place: str) -> RecordError:
    return RecordError(
        "source_gone",
        f"It holds no bytes, and {place} has expired. To replay such letters in future, lengthen"
        " the input topic's retention.",
    )
