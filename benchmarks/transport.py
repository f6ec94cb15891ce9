"""CPU time of one model call by each transport: `python -m benchmarks.transport`."""

import asyncio
import socket
import statistics
import subprocess
import sys
import time

import aiohttp
import openai
import orjson
import uvloop

from monitor.llm.settings import ModelSettings
from monitor.llm.transport import Endpoint
from tests.support.basics import free_port, wait_for

ROUNDS, IN_FLIGHT, CALLS_EACH = 5, 64, 10
BODY = {"model": "scripted", "messages": [{"role": "user", "content": "Some words. " * 300}]}


async def cpu_ms(call):
    async def repeat():
        for _ in range(CALLS_EACH):
            assert await call() == "A plain reply."

    began = time.process_time()
    await asyncio.gather(*(repeat() for _ in range(IN_FLIGHT)))
    return 1000 * (time.process_time() - began) / (IN_FLIGHT * CALLS_EACH)


async def compare(url):
    endpoint = Endpoint(ModelSettings(base_url=url), "judge", "chat/completions")
    endpoint.open()
    session = aiohttp.ClientSession(headers={"Content-Type": "application/json"})
    sdk = openai.AsyncOpenAI(
        base_url=url, api_key="none", max_retries=0, http_client=openai.DefaultAioHttpClient()
    )

    async def ours():
        return (await endpoint.post(BODY, 60))["choices"][0]["message"]["content"]

    async def bare():
        async with session.post(f"{url}/chat/completions", data=orjson.dumps(BODY)) as reply:
            return orjson.loads(await reply.read())["choices"][0]["message"]["content"]

    async def typed():
        return (await sdk.chat.completions.create(**BODY)).choices[0].message.content

    calls = {"aiohttp alone": bare, "openai, as we call it": ours, "openai, create": typed}
    # The transports take turns, so that a change in the machine's speed touches them all.
    rounds = [[await cpu_ms(call) for call in calls.values()] for _ in range(1 + ROUNDS)][1:]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, ms in zip(calls, medians, strict=True):
        print(f"{name}: {ms:.2f} ms a call, {ms - medians[0]:+.2f} ms")
    await endpoint.close()
    await session.close()
    await sdk.close()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    port = free_port()
    command = [sys.executable, "-m", "tests.support.scripted_judge", str(port), "0"]
    with subprocess.Popen(command) as server:
        try:
            wait_for(lambda: is_listening(port))
            uvloop.run(compare(f"http://127.0.0.1:{port}/v1"))
        finally:
            server.terminate()
