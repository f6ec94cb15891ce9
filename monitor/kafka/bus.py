"""The connection to Kafka: our topics, and writes that wait until the broker has them."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Self, TypeVar, get_args

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.partitioner import DefaultPartitioner
from faststream.kafka import KafkaBroker
from pydantic import BaseModel

from monitor.common import metrics
from monitor.common.concurrency import ByteLimit, within
from monitor.common.logging import log
from monitor.common.retry import Backoff, retry
from monitor.errors import MonitorError, Unreachable
from monitor.kafka.buffers import bounded_fetcher
from monitor.kafka.own_topics import create_topic
from monitor.kafka.security import Tokens, diagnose, security_of
from monitor.kafka.settings import ExtraTopic, KafkaSettings, OwnTopic
from monitor.kafka.topic_creation import forbid_topic_creation

T = TypeVar("T")


Payload = tuple[bytes | None, bytes | None, Mapping[str, str] | None]  # Value, key and headers.
FAULTS = (errors.KafkaError, OSError, Unreachable)
_SIZE_FAULTS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_TOPIC_GONE = (errors.UnknownTopicOrPartitionError, errors.NotLeaderForPartitionError)
_BACKOFF = Backoff(0.1, 2)
_QUIET_FAILURES = 2  # A new topic or group is often refused at first.
_MESSAGE_OVERHEAD = 512  # Bytes around a message, should it have a batch and a request to itself.
# The ACLs of an older installation may not cover these, so a worker goes on without them.
_OPTIONAL_TOPICS: tuple[OwnTopic, ...] = ("feedback",)
_LOOK_AGAIN_SECONDS = 10
_LONGEST_REMEMBERED_KEY = 200


class TopicRefused(MonitorError):
    """An optional topic can't be created or written."""


class TooLarge(MonitorError):
    """The broker won't take this message, even alone."""


class Bus:
    def __init__(self, settings: KafkaSettings, *, give_up_after: float | None = None) -> None:
        """`give_up_after` is the seconds of failure before Unreachable. None waits for ever."""
        self.settings = settings
        self.extra_topics: set[ExtraTopic] = set()
        """Those that this process needs. They are created with the others."""
        self._problems: dict[str, tuple[float, str]] = {}
        self._give_up_after = give_up_after
        self._logged_at: dict[str, float] = {}
        self._optional = {settings.topic(name) for name in _OPTIONAL_TOPICS}
        self._missing_since: dict[str, float] = {}
        self._alone: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # aiokafka puts all the batches that are ready into one request, however large that gets.
        self._unsent = ByteLimit(most) if (most := settings.request_limit) else None
        self._broker = KafkaBroker(
            settings.bootstrap_servers,
            client_id="monitor",
            security=security_of(settings),
            sasl_oauth_token_provider=Tokens(settings.sasl) if settings.sasl else None,
            metadata_max_age_ms=30_000,
            # Not idempotent: one refused batch leaves aiokafka's sequence with a gap for good.
            # A repeated write repeats its id, and readers count an id once.
            acks="all",
            compression_type=settings.compression,
            max_batch_size=256 << 10,
            max_request_size=16 << 20,
            linger_ms=10,
            partitioner=_choose_partition,
            logger=None,
        )

    async def __aenter__(self) -> Self:
        asyncio.get_running_loop().set_exception_handler(_unless_kafka_fault)
        await self.with_retries("connect", self._connect)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(*FAULTS):
            await within(2, self._broker.stop())

    async def _connect(self) -> None:
        # By hand first: a failed connect leaves FastStream's clients half open.
        if problem := await diagnose(self.settings):
            raise Unreachable(problem)
        self._new_consumer = await self._broker.connect()
        # FastStream's own `publish` only adds headers that nobody reads, at 4% of a record's CPU.
        wrapper: Any = self._broker.config.broker_config.producer
        self._producer = wrapper._producer.producer
        forbid_topic_creation(self._producer.client)

    @property
    def admin(self) -> Any:
        return self._broker.config.admin_client

    async def start_consumer(self, **options: Any) -> AIOKafkaConsumer:
        async def start() -> AIOKafkaConsumer:
            consumer = self._new_consumer(
                enable_auto_commit=False,
                isolation_level="read_committed",
                fetch_max_bytes=4 << 20,
                # An idle partition's long poll holds up its busy neighbours on the same broker.
                fetch_max_wait_ms=100,
                **options,
            )
            forbid_topic_creation(consumer._client)
            try:
                await consumer.start()
            except BaseException:
                await consumer.stop()
                raise
            bounded_fetcher(consumer).max_batch_bytes = self.settings.max_batch_bytes
            return consumer

        return await self.with_retries("connect", start)

    async def with_retries(self, doing: str, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat `call` while Kafka fails. `doing` names it in the log and in Unreachable."""

        def report(error: Exception, failures: int) -> None:
            if failures > _QUIET_FAILURES:
                self.report(doing, describe(doing, error))

        try:
            answer = await retry(call, FAULTS, _BACKOFF, report, self._give_up_after)
        except FAULTS as error:
            raise Unreachable(describe(doing, error)) from None
        self.recovered(doing)
        return answer

    def report(self, doing: str, problem: str) -> None:
        """Log each problem twice a minute, however many tasks meet it."""
        now = time.monotonic()
        self._problems[doing] = now, problem
        if now - self._logged_at.get(problem, -math.inf) > 30:
            self._logged_at[problem] = now
            log.error("waiting for Kafka", problem=problem)

    def recovered(self, doing: str) -> None:
        self._problems.pop(doing, None)

    @property
    def problem(self) -> str | None:
        """Return a problem that is current. Whoever met an older one has moved on."""
        recent = time.monotonic() - 15
        return next((problem for at, problem in self._problems.values() if at > recent), None)

    async def topics(self) -> set[str]:
        return set(await self.with_retries("list topics", self.admin.list_topics))

    async def partitions(self, topic: str) -> list[int]:
        async def ask() -> list[int]:
            (found,) = await self.admin.describe_topics([topic])
            if found["error_code"]:
                raise errors.for_code(found["error_code"])()
            return sorted(each["partition"] for each in found["partitions"])

        return await self.with_retries(f"read {topic}", ask)

    async def create_own_topics(self) -> None:
        existing = await self.topics()
        for name in (*get_args(OwnTopic), *self.extra_topics):
            if self.settings.topic(name) in existing:
                self._missing_since.pop(self.settings.topic(name), None)
            else:
                await self.with_retries("create topics", partial(self._create, name))

    async def _create(self, name: OwnTopic | ExtraTopic) -> None:
        topic = self.settings.topic(name)
        problem = await self._try_creating(name)
        if not problem or topic in await self.topics():
            self._missing_since.pop(topic, None)
        elif topic in self._optional:
            self._missing_since[topic] = time.monotonic()
            log.warning("going on without a topic", problem=problem)
        else:
            raise Unreachable(problem)

    async def _try_creating(
        self, name: OwnTopic | ExtraTopic, *, dry_run: bool = False
    ) -> str | None:
        """Create one of our own topics, or only ask whether we may. Return why not."""
        cluster = await self.admin.describe_cluster()
        if cluster["controller_id"] in [broker["node_id"] for broker in cluster["brokers"]]:
            return await create_topic(self.admin, self.settings, name, dry_run=dry_run)
        if not dry_run:  # The embedded broker has no controller, and creates on demand.
            await self.partitions(self.settings.topic(name))
        return None

    async def creation_problems(self) -> dict[str, bool]:
        """Say why each missing topic could not be created, and whether a worker needs it."""
        existing, problems = await self.topics(), {}
        for name in get_args(OwnTopic):
            if (topic := self.settings.topic(name)) not in existing:
                ask = partial(self._try_creating, name, dry_run=True)
                if problem := await self.with_retries("create topics", ask):
                    problems[problem] = topic not in self._optional
        return problems

    async def publish(self, name: OwnTopic, message: BaseModel, key: str) -> None:
        """Write a small message to one of our own topics. An optional one may be refused."""
        if (since := self._missing_since.get(topic := self.settings.topic(name))) is not None:
            if time.monotonic() - since > _LOOK_AGAIN_SECONDS:
                self._missing_since[topic] = time.monotonic()
                await self.create_own_topics()
            if topic in self._missing_since:
                raise _refused(topic)
        await self.send_first_that_fits(
            name, lambda: [(message.model_dump_json().encode(), key.encode(), None)]
        )

    async def send_first_that_fits(
        self,
        name: OwnTopic | ExtraTopic,
        payloads: Callable[[], Iterable[Payload]],
        partition: int | None = None,
    ) -> int:
        """Write the first payload that the topic accepts, or wait until it accepts one."""
        topic = self.settings.topic(name)

        async def first_that_fits() -> int:
            for payload in payloads():
                try:
                    return await self.send(topic, *payload, partition=partition)
                except TooLarge:
                    continue
            metrics.publish_errors.labels(topic).inc()
            raise Unreachable(f"{topic} refuses small messages. Raise its max.message.bytes.")

        return await self.with_retries(f"fit a message in {topic}", first_that_fits)

    async def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        partition: int | None = None,
    ) -> int:
        """Write a message, and return its offset once the broker has it. Raises TooLarge."""
        size = _size_of((value, key, headers)) if self._unsent else 0
        if self._unsent and size > self._unsent.most:
            raise TooLarge(
                f"A message for {topic} is larger than kafka.max_request_bytes. Raise that limit"
                " if the broker allows it."
            )
        write = partial(self._write, topic, (value, key, headers), size, partition)
        alone = self._alone[topic]
        doing = f"write to {topic}"
        if alone.locked():
            async with alone:
                pass
        try:
            return await self.with_retries(doing, write)
        except TooLarge:
            pass
        # The broker refuses a whole batch over one message in it, so each gets a try of its own.
        async with alone:
            await self._producer.flush()
            return await self.with_retries(doing, write)

    async def _write(self, topic: str, payload: Payload, size: int, partition: int | None) -> int:
        value, key, headers = payload
        if value is None and key is None:  # aiokafka refuses a message that has neither.
            value = b""
        named = [(name, text.encode()) for name, text in headers.items()] if headers else []
        if self._unsent:
            await self._unsent.take(size)
        try:
            try:
                queued = await self._producer.send(topic, value, key, partition, headers=named)
                return int((await queued).offset)
            finally:
                if self._unsent:  # Before creating topics, which may take long.
                    self._unsent.give_back(size)
        except _SIZE_FAULTS:
            raise TooLarge(
                f"A message is too large for {topic}. Raise the topic's max.message.bytes."
            ) from None
        except FAULTS as error:
            metrics.publish_errors.labels(topic).inc()
            if isinstance(error, _TOPIC_GONE) and topic.startswith(self.settings.topic_prefix):
                await self.create_own_topics()
            denied = isinstance(error, errors.TopicAuthorizationFailedError)
            if topic in self._missing_since or (denied and topic in self._optional):
                raise _refused(topic) from None
            raise


def _size_of(payload: Payload) -> int:
    value, key, headers = payload
    named = sum(len(name) + len(text.encode()) + 8 for name, text in (headers or {}).items())
    return len(value or b"") + len(key or b"") + named + _MESSAGE_OVERHEAD


def _refused(topic: str) -> TopicRefused:
    return TopicRefused(f"Kafka refuses {topic}. Create it, and grant its Read and Write ACLs.")


def _unless_kafka_fault(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Drop the late failure of a request that timed out. aiokafka shields it and never looks."""
    if not isinstance(context.get("exception"), errors.KafkaError):
        loop.default_exception_handler(context)


def partition_for(key: str, partitions: list[int]) -> int:
    """Return the partition that `Bus.publish` puts a key in."""
    return _choose_partition(key.encode(), partitions, partitions)


def _choose_partition(key: bytes | None, partitions: list[int], available: list[int]) -> int:
    """Choose as aiokafka does, but remember the answers, since its hash is slow."""
    if key is not None and len(key) <= _LONGEST_REMEMBERED_KEY:
        return _partition_of_key(key, *partitions)
    return int(DefaultPartitioner()(key, partitions, available))


@lru_cache(4096)
def _partition_of_key(key: bytes, *partitions: int) -> int:
    return int(DefaultPartitioner()(key, partitions, partitions))


def describe(doing: str, error: Exception) -> str:
    """Say what went wrong with Kafka, and how to fix it."""
    if isinstance(error, Unreachable):
        return str(error)
    if isinstance(error, errors.GroupAuthorizationFailedError):
        fix = "Grant the Read ACL on that group."
    elif isinstance(error, errors.TopicAuthorizationFailedError):
        fix = f"Grant the {'Write' if doing.startswith('write') else 'Read'} ACL on the topic."
    elif isinstance(error, errors.InvalidSessionTimeoutError):
        fix = "Set kafka.session_timeout_seconds within the broker's limits (6 or more)."
    else:
        fix = "Check that the brokers are up and the topic has its replicas."
    return f"Can't {doing}: {type(error).__name__}. {fix}"
