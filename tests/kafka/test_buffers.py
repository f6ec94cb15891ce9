"""A consumer holds a bounded number of bytes, however many partitions and however compressed."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer

from monitor.errors import RecordError
from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings
from monitor.kafka.bus import Bus
from monitor.kafka.consumer import Consumer
from monitor.kafka.internals import bounded_fetcher
from monitor.kafka.reader import open_reader
from monitor.kafka.settings import KafkaSettings
from monitor.pipeline.inputs import read_message
from tests.support.basics import eventually

MIB = 1 << 20
PARTITIONS, EACH = 16, 3


@asynccontextmanager
async def consuming(cluster, handler):
    cluster.create(partitions=PARTITIONS)
    squeezed = {"compression.type": "zstd", "linger.ms": 1000}
    squeezed |= dict.fromkeys(("message.max.bytes", "batch.size"), 7 * MIB)
    for number in range(PARTITIONS):
        cluster.send([b"x" * 2 * MIB] * EACH, producer=squeezed, partition=number)
    settings = KafkaSettings(**cluster.settings | {"drain_seconds": 0})
    async with Bus(settings) as bus:
        consumer, stop = Consumer(bus, "test", [cluster.input], handler), asyncio.Event()
        running = asyncio.create_task(consumer.run(stop))
        try:
            yield consumer
        finally:
            stop.set()
            await running


async def test_slow_handlers_together_hold_few_bytes_and_get_every_message(apache):
    seen, held, unpacked = [], [], []

    async def handle(partition):
        async for message in partition.messages():
            await asyncio.sleep(0.05)
            held.append(sum(each.held_bytes for each in consumer.partitions.values()))
            unpacked.append(bounded_fetcher(consumer._kafka).open_bytes())
            seen.append((message.partition, message.offset))

    async with consuming(apache, handle) as consumer:
        await eventually(lambda: len(seen) == PARTITIONS * EACH)
    assert sorted(seen) == [(p, offset) for p in range(PARTITIONS) for offset in range(EACH)]
    assert 2 * MIB < max(held) < 11 * MIB
    assert 6 * MIB < max(unpacked) < 23 * MIB


async def test_partitions_that_wait_for_the_others_do_not_starve_them(apache):
    arrived, everyone, seen = set(), asyncio.Event(), []

    async def handle(partition):
        async for message in partition.messages():
            arrived.add(message.partition)
            if len(arrived) == PARTITIONS:
                everyone.set()
            partition.waits_for_others = True
            await everyone.wait()
            partition.waits_for_others = False
            seen.append(message.offset)

    async with consuming(apache, handle):
        await eventually(lambda: len(seen) == PARTITIONS * EACH)


async def test_a_batch_that_unpacks_past_the_limit_is_refused_by_name_in_every_codec(apache):
    apache.create()
    small, large = [b"a" * 50_000, b"b" * 50_000], [b"c" * 600_000] * 2
    one_batch = {"linger.ms": 1000, "message.max.bytes": 2 * MIB, "batch.size": 2 * MIB}
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        for values in (large, small):
            apache.send(values, producer=one_batch | {"compression.type": codec})
    async with AIOKafkaProducer(  # It frames snappy as the Java client does.
        bootstrap_servers=apache.address, compression_type="snappy", max_batch_size=2 * MIB
    ) as producer:
        for values in (large, small):
            batch = producer.create_batch()
            for value in values:
                batch.append(key=None, value=value, timestamp=None)
            await (await producer.send_batch(batch, apache.input, partition=0))

    async def read_all(**settings):
        async with (
            Bus(KafkaSettings(**apache.settings | settings)) as bus,
            open_reader(bus, apache.input) as reader,
        ):
            return [message async for message in reader.read()]

    messages = await read_all(max_batch_bytes=MIB)
    assert [(each.topic, each.offset) for each in messages] == [
        (apache.input, n) for n in range(20)
    ]
    assert [each.value for each in messages] == [None, None, *small] * 5
    with pytest.raises(RecordError, match=r"kafka\.max_batch_bytes") as caught:
        await read_message(Intake(IntakeSettings()), messages[0])
    assert caught.value.reason == "too_large"
    assert [each.value for each in await read_all()] == [*large, *small] * 5


async def test_a_reader_is_not_starved_by_the_partitions_that_it_does_not_read(apache):
    apache.create(partitions=32)
    filler = random.Random(0).randbytes(900_000)
    for number in range(32):
        apache.send([filler] * 2, partition=number)
    async with (
        Bus(KafkaSettings(**apache.settings)) as bus,
        open_reader(bus, apache.input) as reader,
        asyncio.timeout(60),
    ):
        firsts = [each.partition async for each in reader.read(dict.fromkeys(range(32), range(1)))]
        assert sorted(firsts) == list(range(32))
        assert (await reader.read_one(31, 1)).value == filler
