"""Brokers for tests: Apache Kafka from Maven Central on loopback, and a client to look with."""

import fcntl
import json
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from tests.support.basics import CACHE, free_port, wait_for

VERSION = "4.1.2"
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>kafka</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{VERSION}</version></dependency></dependencies></project>"""


def can_run_apache_kafka():
    return bool(shutil.which("java") and shutil.which("mvn"))


def jars():
    folder = CACHE / f"kafka-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libs").exists():
            (folder / "pom.xml").write_text(POM)
            copy = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            subprocess.run(
                ["mvn", "-q", "-B", *copy, "-DoutputDirectory=part"], cwd=folder, check=True
            )
            (folder / "part").rename(folder / "libs")
    return f"{folder}/libs/*"


class ApacheKafka:
    """One KRaft node. `listeners` maps more listeners' names to their protocols.

    `classes` is a folder of compiled plug-ins.
    """

    def __init__(self, properties=None, listeners=None, format_options=(), classes=None):
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAINTEXT"]
        self._folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self._format_options, self._classes = format_options, classes
        self._properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, p in protocols.items()),
            "log.dirs": self._folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.cleaner.backoff.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        } | (properties or {})

    def __enter__(self):
        self._file = self._folder / "server.properties"
        self._file.write_text("".join(f"{k}={v}\n" for k, v in self._properties.items()))
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", f"{jars()}:{self._classes}" if self._classes else jars()]
        format_storage = ["kafka.tools.StorageTool", "format", "-t", "monitor-tests-cluster0"]
        subprocess.run(
            [*self._java, *format_storage, "-c", self._file, *self._format_options],
            check=True,
            capture_output=True,
        )
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def start(self):
        output = self._folder / "output"
        with output.open("wb") as file:
            command = [*self._java, "kafka.Kafka", self._file]
            self._process = subprocess.Popen(command, stdout=file, stderr=file)

        def listening():
            assert self._process.poll() is None, output.read_text()
            host, port = self.address.split(":")
            with socket.socket() as probe:
                return probe.connect_ex((host, int(port))) == 0

        wait_for(listening, 120)
        wait_for(lambda: Cluster(self.address).admin.list_topics(timeout=60).brokers)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)


class Cluster:
    """A test's own topics and group on a broker, through a client that is not the product's."""

    def __init__(self, address, embedded=False):
        self.address, self.embedded = address, embedded
        self.prefix = f"t{uuid.uuid4().hex[:8]}"
        self.input = f"{self.prefix}-outputs"
        self.client = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.client)
        self._tails = {}

    @property
    def settings(self):
        """The `kafka` section of a config."""
        return {
            "bootstrap_servers": self.address,
            "group_id": self.prefix,
            "topic_prefix": self.prefix,
            "input_topics": [self.input],
            "start_from": "earliest",
            "session_timeout_seconds": 6,
            "results_partitions": 2,
        }

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def create(self, topic=None, partitions=1, config=None):
        topic = topic or self.input
        if not self.embedded:
            new = NewTopic(topic, partitions, 1, config=config or {})
            self.admin.create_topics([new])[topic].result(60)
        wait_for(lambda: self.partitions(topic))

    def make_anew(self, topic=None, partitions=1):
        topic = topic or self.input
        self.admin.delete_topics([topic])[topic].result(60)
        wait_for(lambda: not self.partitions(topic))
        self.create(topic, partitions)

    def config_of(self, topic):
        """The settings that are on the topic itself."""
        (asked,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {key: entry.value for key, entry in asked.result(60).items() if entry.source == 1}

    def partitions(self, topic):
        ask = {"topic": topic} if self.embedded else {}
        found = self.admin.list_topics(timeout=60, **ask).topics.get(topic)
        return sorted(found.partitions) if found else []

    def configure(self, topic, key, value):
        entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result(60)

    def send(self, values, topic=None, producer=None, **options):
        """Values are bytes, None, dicts or our own messages."""
        producer = Producer(self.client | {"sticky.partitioning.linger.ms": 0} | (producer or {}))
        failures = []
        for value in values:
            if hasattr(value, "model_dump_json"):
                value = value.model_dump_json()
            elif isinstance(value, dict):
                value = json.dumps(value)
            while len(producer) > 20_000:
                producer.poll(0.1)
            producer.produce(
                topic or self.input,
                value,
                on_delivery=lambda error, _: error and failures.append(error),
                **options,
            )
        assert producer.flush(120) == 0 and not failures, failures[:1]

    def messages(self, name):
        """All that one of the worker's topics holds so far."""
        topic = self.topic(name)
        if topic not in self._tails:
            if not (partitions := self.partitions(topic)):
                return []
            consumer = self._consumer("reader")
            consumer.assign([TopicPartition(topic, number, 0) for number in partitions])
            self._tails[topic] = consumer, [], dict.fromkeys(partitions, 0)
        consumer, seen, positions = self._tails[topic]
        for number in positions:
            _, end = wait_for(partial(_watermarks, consumer, TopicPartition(topic, number)))
            while positions[number] < end:
                for message in consumer.consume(1000, 0.05):
                    if not message.error():
                        seen.append(message)
                        positions[message.partition()] = message.offset() + 1
        return seen

    def read(self, name):
        return [json.loads(message.value()) for message in self.messages(name)]

    def committed(self, group=None, topic=None):
        """The group's offset for each partition that has one."""
        topic = topic or self.input
        consumer = self._consumer(group or self.prefix)
        wanted = [TopicPartition(topic, number) for number in self.partitions(topic)]
        found = wait_for(partial(_committed, consumer, wanted)) if wanted else []
        consumer.close()
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def end_offsets(self):
        with closing(self._consumer("ends")) as consumer:
            places = [TopicPartition(self.input, each) for each in self.partitions(self.input)]
            return {at.partition: wait_for(partial(_watermarks, consumer, at))[1] for at in places}

    def set_offsets(self, offsets, group=None, topic=None):
        """As an operator does by hand, while the group is stopped."""
        consumer = self._consumer(group or self.prefix)
        moved = [TopicPartition(topic or self.input, number, at) for number, at in offsets.items()]
        consumer.commit(offsets=moved, asynchronous=False)
        consumer.close()

    def _consumer(self, group):
        options = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 100}
        return Consumer(self.client | options | {"auto.offset.reset": "earliest"})

    def close(self):
        for consumer, *_ in self._tails.values():
            consumer.close()


def _watermarks(consumer, partition):
    with suppress(KafkaException):  # For a moment after a restart, no broker leads it.
        return consumer.get_watermark_offsets(partition, timeout=10)


def _committed(consumer, partitions):
    with suppress(KafkaException):  # A new broker has no group coordinator for a moment.
        return consumer.committed(partitions, timeout=10)


def named_broker():
    """A broker of the developer's own, to use instead of starting one."""
    return os.environ.get("TEST_KAFKA_BOOTSTRAP_SERVERS")
