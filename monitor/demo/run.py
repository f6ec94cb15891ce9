"""`monitor demo`: the real worker between an embedded broker and a webhook of our own."""

import asyncio
import os
import secrets
import socket
from contextlib import AsyncExitStack, suppress
from tempfile import TemporaryDirectory

from monitor.common.concurrency import cancel, first_error, until, within
from monitor.config.sections import Config, HttpSettings
from monitor.demo.display import DemoDisplay
from monitor.demo.receiver import webhook_receiver
from monitor.demo.traffic import RECORDS, TOPIC, play
from monitor.errors import MonitorError, require_extra
from monitor.judging.local.names import DEFAULT_MODEL
from monitor.kafka.bus import Bus
from monitor.kafka.embedded import embedded_broker
from monitor.kafka.reader import KafkaMessage, open_reader, parse
from monitor.messages import Alert, Result
from monitor.notifying.receivers.webhook import WebhookReceiver
from monitor.worker.runtime import run_worker

_HOST = "127.0.0.1"
_GIVE_UP_AFTER_SECONDS = 30


async def run_demo(display: DemoDisplay, stop: asyncio.Event, *, once: bool) -> None:
    """Runs until `stop` or, with `once`, until the alert. MonitorError if that never comes."""
    require_extra("demo", "confluent_kafka", "ctranslate2", "sqlalchemy")
    display.starting(DEFAULT_MODEL)
    # Behind a proxy, the alert would be sent there and never reach our receiver.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    os.environ["no_proxy"] = direct if direct == "*" else f"{direct},{_HOST}"
    news: asyncio.Queue[Result | Alert] = asyncio.Queue()
    token, ready, alerted = secrets.token_hex(8), asyncio.Event(), asyncio.Event()
    async with AsyncExitStack() as stack:
        config = _config(
            broker=stack.enter_context(embedded_broker()),
            folder=stack.enter_context(TemporaryDirectory(prefix="monitor-demo-")),
            receiver=await stack.enter_async_context(webhook_receiver(news.put_nowait)),
            token=token,
        )
        url = f"http://{_HOST}:{config.http.port}"
        bus = await stack.enter_async_context(
            Bus(config.kafka, give_up_after=_GIVE_UP_AFTER_SECONDS)
        )
        await bus.partitions(TOPIC)  # So that the worker finds it at once.

        async def present() -> None:
            await ready.wait()
            display.ready(url, token)
            display.alert(await _play_until_alert(bus, news, display))
            alerted.set()
            display.next_steps()
            if once:
                stop.set()
            else:
                display.lingering(url, token)

        with first_error():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(until(stop, present()))
                await run_worker(config, ("score", "watch", "review"), stop=stop, ready=ready)
    if once and not alerted.is_set():
        raise MonitorError("The demo was stopped before its alert came.")


async def _play_until_alert(
    bus: Bus, news: asyncio.Queue[Result | Alert], display: DemoDisplay
) -> Alert:
    def take(message: KafkaMessage) -> None:
        if result := parse(message, Result):
            news.put_nowait(result)

    async with (
        open_reader(bus, bus.settings.topic("results")) as results,
        asyncio.TaskGroup() as tasks,
    ):
        following = tasks.create_task(results.follow(take, asyncio.Event()))
        playing = tasks.create_task(play(bus))
        scored = 0
        with suppress(TimeoutError):
            while isinstance(item := await within(_GIVE_UP_AFTER_SECONDS, news.get()), Result):
                scored += 1
                display.result(item)
            await cancel(following, playing)
            return item
        raise MonitorError(
            f"No alert came, though {scored} of {RECORDS} replies were scored."
            " Any errors above say why."
        )


def _config(*, broker: str, folder: str, receiver: WebhookReceiver, token: str) -> Config:
    """Build the config in code, so that no file or variable of the user's has a say."""
    port = _free_port(HttpSettings().port)
    return Config.model_validate(
        {
            "kafka": {
                "bootstrap_servers": broker,
                "input_topics": [TOPIC],
                "start_from": "earliest",
                "drain_seconds": 1,
            },
            "judge": {"kind": "local"},
            "rubric": "groundedness",
            "alerts": {"receivers": [receiver], "no_traffic": {"enabled": False}},
            "http": {"host": _HOST, "port": port, "token": token},
            "review": {
                "database_url": f"sqlite:///{folder}/monitor.db",
                "audit_rate": 0.1,
                "public_url": f"http://{_HOST}:{port}",
            },
        }
    )


def _free_port(preferred: int) -> int:
    try:
        listener = socket.create_server((_HOST, preferred))
    except OSError:
        listener = socket.create_server((_HOST, 0))
    with listener:
        return int(listener.getsockname()[1])
