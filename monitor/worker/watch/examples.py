"""Reads back the judge's words for an alert's examples, since no checkpoint holds them."""

from monitor.explain.examples import Excerpt
from monitor.kafka.bus import Bus
from monitor.kafka.partition import AssignedPartition
from monitor.kafka.reader import open_reader, parse
from monitor.messages import Alert, Result
from monitor.watching.window import Window


async def with_feedback(
    alert: Alert, window: Window, bus: Bus, partition: AssignedPartition
) -> Alert:
    """Fill in the examples whose words are not in memory, as after a restart."""
    offsets = [
        window.offset_of(each.result_id) for each in alert.examples if not each.feedback_text
    ]
    wanted = [offset for offset in offsets if offset is not None]
    if not wanted:
        return alert
    found = {}
    async with open_reader(bus, partition.topic) as reader:
        for offset in wanted:
            message = await reader.read_one(partition.number, offset)
            result = parse(message, Result) if message else None
            if result:
                example = Excerpt.of(result).as_example()
                found[example.result_id] = example
    examples = [found.get(example.result_id, example) for example in alert.examples]
    return alert.model_copy(update={"examples": examples})
