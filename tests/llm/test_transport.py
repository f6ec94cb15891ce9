"""What the openai client would do differently if it were left to itself."""

import asyncio
import gzip
import time
from base64 import b64encode
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from monitor.common.lease import Lease
from monitor.llm.failures import CallFailure
from monitor.llm.settings import ModelSettings
from monitor.llm.transport import Endpoint
from tests.support.basics import eventually
from tests.support.scripted_judge import ScriptedJudge, error

BODY = {"messages": [{"role": "user", "content": "Hello"}]}


@asynccontextmanager
async def endpoint_at(url, **settings):
    endpoint = Endpoint(ModelSettings(base_url=url, **settings), "judge", "chat/completions")
    endpoint.open()
    try:
        yield endpoint
    finally:
        await endpoint.close()


async def test_a_request_goes_through_the_client_once_with_only_our_key(monkeypatch):
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ScriptedJudge(lambda _: error(500)) as server:
        async with endpoint_at(server.url) as endpoint:
            with pytest.raises(CallFailure, match="server_error"):
                await endpoint.post(BODY, 60)
        assert server.count == 1
        assert server.headers["User-Agent"].startswith("AsyncOpenAI/")
        assert server.headers["OpenAI-Organization"] == "org"
        assert not {"Authorization", "Transfer-Encoding"} & set(server.headers)
        server.script = None
        async with endpoint_at(server.url, api_key="k", headers={"authorization": "Mine"}) as ours:
            await ours.post(BODY, 60)
        assert server.headers.getall("Authorization") == ["Mine"]
        async with endpoint_at(server.url.replace("//", "//ada:p%40ss@")) as endpoint:
            await endpoint.post(BODY, 60)
        assert server.headers["Authorization"] == f"Basic {b64encode(b'ada:p@ss').decode()}"


@pytest.mark.parametrize(("status", "kind"), [(200, "huge_reply"), (500, "server_error")])
@pytest.mark.parametrize("packed", [False, True])
async def test_a_reply_without_end_is_not_read_to_its_end(status, kind, packed):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        encoding = "gzip" if packed else "identity"
        writer.write(f"HTTP/1.1 {status} Fine\r\nContent-Encoding: {encoding}\r\n\r\n".encode())
        writer.write(gzip.compress(b" " * 2**21) if packed else b" " * 2**21)
        try:
            await ended.wait()
        finally:
            writer.close()

    ended = asyncio.Event()
    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with endpoint_at(url) as endpoint:
            with pytest.raises(CallFailure, match=kind):
                await endpoint.post(BODY, 60)
        ended.set()


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnope",
        b"HTTP/1.1 200 \xff\r\nContent-Length: 99\r\n\r\n{",
    ],
)
async def test_a_broken_reply_is_a_dropped_connection(reply):
    async def answer(reader, writer):
        await reader.readuntil(b"}]}")
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with endpoint_at(url) as endpoint:
            with pytest.raises(CallFailure, match="unreachable"):
                await endpoint.post(BODY, 60)


async def test_a_proxy_gets_the_request_and_its_own_password(monkeypatch):
    async def relay(request):
        return web.json_response([request.raw_path, request.headers["Proxy-Authorization"]])

    runner = web.ServerRunner(web.Server(relay))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    monkeypatch.setenv("http_proxy", f"ada:secret@127.0.0.1:{runner.addresses[0][1]}")
    monkeypatch.setenv("no_proxy", "")
    with ScriptedJudge() as server:
        async with endpoint_at(server.url) as endpoint:
            path, password = await endpoint.post(BODY, 60)
    await runner.cleanup()
    assert path == f"{server.url}/chat/completions"
    assert password == f"Basic {b64encode(b'ada:secret').decode()}"


async def test_a_body_is_held_back_until_the_lease_is_in_force():
    class WatchedLease(Lease):
        is_awaited = False

        async def wait(self):
            self.is_awaited = True
            await super().wait()

    async def post():
        lease.bind()
        return await endpoint.post(BODY, 60)

    lease = WatchedLease(60)
    with ScriptedJudge() as server:
        async with endpoint_at(server.url) as endpoint:
            posting = asyncio.create_task(post())
            await eventually(lambda: lease.is_awaited)
            await endpoint.post(BODY, 60)
            assert server.count == 1
            lease.renew(time.monotonic())
            await posting
    assert server.count == 2
