"""A real worker judges every record through Kafka's accidents."""

import asyncio
import json
import signal
import subprocess
from itertools import count
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from tests.support.basics import run_monitor, wait_for
from tests.support.faults import FaultyJudge, record
from tests.support.kafka import jars
from tests.support.workers import Worker, write_config

EAGER_CLEANING = {
    "cleanup.policy": "compact",
    "segment.ms": 100,
    "delete.retention.ms": 0,
    "min.cleanable.dirty.ratio": 0,
}


@pytest.fixture
def judge():
    with FaultyJudge() as judge:
        yield judge


def judged(cluster):
    return {int(result["record"]["id"]) for result in cluster.read("results")}


def write_with_java(cluster, topic, lines):
    source = Path(__file__).parent / "Transactions.java"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", jars(), source, cluster.address, topic]
    subprocess.run(command, input="\n".join(lines), text=True, check=True, capture_output=True)


async def has_an_empty_marker(cluster, topic):
    """Ask a client that is not ours, and so still trips over it."""
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(bootstrap_servers=cluster.address, **options) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        try:
            while await consumer.getmany(timeout_ms=500):
                pass
        except errors.KafkaError as error:
            return "Control batch did not contain any records" in str(error)
    return False


def test_a_transaction_marker_that_the_cleaner_emptied_costs_no_record(tmp_path, apache, judge):
    compacted = f"{apache.input}-compacted"
    apache.create(compacted, config=EAGER_CLEANING)
    apache.create()
    apache.send(map(record, range(100)))
    transactions = [
        f"a commit first {json.dumps(record(100))}",
        f"b commit replaced {json.dumps(record(900))}",
        f"c abort aborted {json.dumps(record(901))}",
        f"d commit last {json.dumps(record(101))}",
    ]
    write_with_java(apache, compacted, transactions)
    numbers = count(102)

    def clean_once_more():
        apache.send([record(102)], compacted, key="replaced")
        apache.send([record(last := next(numbers))], compacted, key=str(last))
        return asyncio.run(has_an_empty_marker(apache, compacted)) and last

    everything = set(range(wait_for(clean_once_more, 120) + 1))
    kafka = {"input_topics": [apache.input, compacted]}
    with Worker(write_config(tmp_path, apache, judge.url, kafka=kafka), "score") as worker:
        wait_for(lambda: judged(apache) >= everything)
        worker.stop()
    assert judged(apache) == everything and "waiting for Kafka" not in worker.log

    judge.paid.clear()
    replay = run_monitor("replay", "--since", "1h", "--again", cwd=tmp_path)
    assert (replay.returncode, set(judge.paid)) == (0, everything), replay.stderr


def test_a_topic_made_anew_while_the_worker_is_stopped_is_read_whole(tmp_path, apache, judge):
    apache.create()
    apache.send(map(record, range(900, 905)))
    config = write_config(tmp_path, apache, judge.url, kafka={"start_from": "latest"})
    with Worker(config, "score") as worker:
        apache.send(map(record, range(100)))
        wait_for(lambda: judged(apache) == set(range(100)))
        worker.stop()
    replay = ["replay", "--since", "2020-01-01"]
    assert run_monitor(*replay, cwd=tmp_path).returncode == 0
    apache.make_anew(partitions=2)
    apache.send(map(record, range(100, 400)))
    with Worker(config, "score") as worker:
        wait_for(lambda: judged(apache) >= set(range(400)))
        assert worker.metric("offset_resets_total") == 1
        worker.stop()

    judge.paid.clear()
    assert run_monitor(*replay, cwd=tmp_path).returncode == 0
    assert set(judge.paid) == set(range(100, 400))


def test_a_topic_made_anew_while_the_worker_is_frozen_is_read_whole(tmp_path, apache, judge):
    apache.create()
    kafka = {"start_from": "latest", "session_timeout_seconds": 60}
    with Worker(write_config(tmp_path, apache, judge.url, kafka=kafka), "score") as worker:
        apache.send(map(record, range(300)))
        wait_for(lambda: apache.committed() == {0: 300})
        worker.process.send_signal(signal.SIGSTOP)
        apache.make_anew()
        apache.send(map(record, range(300, 800)))
        worker.process.send_signal(signal.SIGCONT)
        wait_for(lambda: judged(apache) == set(range(800)))
        assert worker.metric("offset_resets_total") == 1
        worker.stop()
    assert "made anew" in worker.log and apache.committed() == {0: 500}


@pytest.mark.parametrize("codec", [0, 1], ids=["plain", "gzip"])
def test_a_bad_header_name_costs_only_its_message_until_a_replay(tmp_path, apache, judge, codec):
    class Latin1(str):
        def encode(self, *_):
            return b"caf\xe9"

    async def send_one_batch():
        async with AIOKafkaProducer(bootstrap_servers=apache.address) as producer:
            batch = producer.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(2, codec, False, -1, -1, 0, 100_000)
            for number in range(20):
                headers = [(Latin1() if number == 7 else "name", b"value")]
                value = json.dumps(record(number)).encode()
                batch.append(key=None, value=value, timestamp=None, headers=headers)
            await (await producer.send_batch(batch, apache.input, partition=0))

    apache.create()
    asyncio.run(send_one_batch())
    with Worker(write_config(tmp_path, apache, judge.url), "score"):
        wait_for(lambda: apache.committed() == {0: 20})
    (letter,) = apache.messages("dead-letters")
    assert dict(letter.headers())["monitor-reason"] == b"undecodable"
    assert judged(apache) == set(range(20)) - {7}
    assert run_monitor("replay", "--dead-letters", cwd=tmp_path).returncode == 0
    assert judged(apache) == set(range(20))
