"""The openai client under four real instrumentations, with users who stop some of the streams.

It runs in a child process, because instrumentation patches openai. The spans stay in memory, and
are written to stdout as OTLP: python -m tests.support.stream_apps LIBRARY MODEL_URL COUNT
"""

import asyncio
import contextlib
import gc
import json
import subprocess
import sys
from importlib.util import find_spec

from aiohttp import web

from tests.support.basics import ROOT, clean_environment, missing_service

LIBRARIES = ("opentelemetry", "logfire", "openinference", "openllmetry")
WORDS = ("We ", "open ", "at ", "nine.")
ANSWER = "".join(WORDS)


def streaming_model(_):
    """The script of the model behind the app."""
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in WORDS)]
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": "stop"})
    head = {"id": "c-1", "object": "chat.completion.chunk", "created": 1, "model": "shop-1"}
    chunks = [json.dumps(head | {"choices": [choice | {"index": 0}]}) for choice in choices]
    body = "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
    return web.Response(text=body, content_type="text/event-stream")


def is_stopped(number):
    return number % 3 == 0


def traced_streams(library, model_url, count):
    if not find_spec("logfire"):
        missing_service("The dependency group `agents`")
    environment = clean_environment(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only")
    command = [sys.executable, "-m", __name__, library, model_url, str(count)]
    done = subprocess.run(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True, timeout=120
    )
    return done.stdout


def _instrument(library, processor):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    if library == "logfire":
        import logfire

        logfire.configure(
            send_to_logfire=False,
            console=False,
            metrics=False,
            additional_span_processors=[processor],
        )
        logfire.instrument_openai()
        return trace.get_tracer("app")
    if library == "opentelemetry":
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
    elif library == "openinference":
        from openinference.instrumentation.openai import OpenAIInstrumentor
    else:
        from opentelemetry.instrumentation.openai import OpenAIInstrumentor
    provider = TracerProvider()
    provider.add_span_processor(processor)
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    return provider.get_tracer("app")


def _request(number):
    messages = [{"role": "user", "content": f"Question {number}?"}]
    return {"model": "shop-1", "messages": messages, "stream": True}


def _leave_the_block(url, number):
    from openai import OpenAI

    with OpenAI(base_url=url, api_key="unused").chat.completions.create(**_request(number)) as sent:
        for index, _ in enumerate(sent):
            if index == 2 and is_stopped(number):
                break


def _drop_the_stream(url, number):
    from openai import OpenAI

    sent = OpenAI(base_url=url, api_key="unused").chat.completions.create(**_request(number))
    for index, _ in enumerate(sent):
        if index == 2 and is_stopped(number):
            break


def _close_the_generator(url, number):
    """Stop as a web framework does when the browser has gone."""
    from openai import OpenAI

    def body():
        client = OpenAI(base_url=url, api_key="unused")
        with client.chat.completions.create(**_request(number)) as sent:
            yield from sent

    chunks = body()
    for index, _ in enumerate(chunks):
        if index == 2 and is_stopped(number):
            chunks.close()


def _cancel_the_task(url, number):
    from openai import AsyncOpenAI

    async def relay():
        client = AsyncOpenAI(base_url=url, api_key="unused")
        async with client, await client.chat.completions.create(**_request(number)) as sent:
            index = 0
            async for _ in sent:
                index += 1
                if index == 3 and is_stopped(number):
                    asyncio.current_task().cancel()
                    await asyncio.sleep(0)

    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(relay())


WAYS = (_leave_the_block, _drop_the_stream, _close_the_generator, _cancel_the_task)


def _run(library, url, count):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans = InMemorySpanExporter()
    tracer = _instrument(library, SimpleSpanProcessor(spans))
    for number in range(int(count)):
        with tracer.start_as_current_span("POST /ask"):
            WAYS[number // 3 % len(WAYS)](url, number)
    gc.collect()
    return encode_spans(spans.get_finished_spans()).SerializeToString()


if __name__ == "__main__":
    sys.stdout.buffer.write(_run(*sys.argv[1:]))
