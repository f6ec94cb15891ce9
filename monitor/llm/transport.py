"""Sends requests to an OpenAI-compatible server, and turns what goes wrong into CallFailure."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson
from yarl import URL

from monitor.common.concurrency import next_stage
from monitor.common.leased_body import LeasedBody
from monitor.common.logging import log
from monitor.common.proxies import proxy_for
from monitor.common.text import one_line, whole_characters
from monitor.errors import UsageError
from monitor.llm.deadlines import Deadlines
from monitor.llm.failures import CallFailure, failure_of
from monitor.llm.keys import fits_a_header, has_key_header, key_for, read_key_file
from monitor.llm.settings import OPENAI_URL, ModelSettings

MOST_REPLY_BYTES = 1 << 20
_OPERATION = re.compile("/(chat/completions|embeddings|responses)$")


class Endpoint:
    """Posts JSON to one path of an OpenAI-compatible server. Every model call goes through here.

    The openai package works out the headers once. Its request path costs too much CPU (see
    docs/benchmarks.md), so the requests themselves go straight through aiohttp.
    """

    def __init__(self, settings: ModelSettings, section: str, path: str) -> None:
        import httpx2
        import openai

        self._settings = settings
        self._section = section
        self.host = _host_of(settings.url, section)
        self._url = _url_for(URL(settings.url), path)
        key = key_for(settings, section)
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.url == OPENAI_URL and not (key or has_key_header(settings)):
            raise UsageError(
                f"No key for {self.host}. Export OPENAI_API_KEY or set {section}.api_key;"
                f" for a server of your own, set {section}.base_url."
            )
        if not all(map(fits_a_header, (key, *headers.values()))):
            raise UsageError(
                f"{section}.api_key or {section}.headers holds a character that HTTP can't carry."
                " Copy it again."
            )
        self._secrets = {secret for secret in headers.values() if secret}
        with openai.OpenAI(api_key="none", base_url=settings.url) as sdk:
            offered = {
                name: value
                for name, value in sdk.default_headers.items()
                if isinstance(value, str) and not name.startswith(("X-Stainless", "Authorization"))
            }
        self._session = aiohttp.ClientSession(
            headers=offered,
            # The limiter bounds the connections, and `post` has the one deadline.
            connector=aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context()),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(settings.url),
        )
        self._session.headers.update(headers)
        self._use_key(key)
        self._deadlines = Deadlines()

    async def close(self) -> None:
        await self._session.close()

    def quote(self, failure: CallFailure) -> str:
        """Return the server's words without secrets. Show them only if no logged text was sent."""
        said = failure.said
        if failure.kind == "bad_key" and failure.status != 403:  # These quote parts of the key.
            said = "it has expired" if "expired" in said.lower() else ""
        for secret in self._secrets:
            said = said.replace(secret, "***")
        status = f"HTTP {failure.status}" if failure.status else ""
        return ": ".join(filter(None, [status, one_line(said, 300)]))

    async def post(
        self, body: dict[str, Any], timeout: float, most_bytes: int = MOST_REPLY_BYTES
    ) -> Any:
        """Send one request and return its parsed reply, or raise CallFailure."""
        try:
            data = orjson.dumps(body)
        except orjson.JSONEncodeError:
            data = whole_characters(json.dumps(body, ensure_ascii=False)).encode()
        await next_stage()
        key = self._key
        url = self._url
        try:
            return await self._post_once(data, timeout, most_bytes)
        except CallFailure as failure:
            if failure.kind == "bad_key":
                self._reread_key()
            if (key, url) == (self._key, self._url):
                raise
        return await self._post_once(data, timeout, most_bytes)

    async def _post_once(self, data: bytes, timeout: float, most_bytes: int) -> Any:
        try:
            return await self._deadlines.run(timeout, self._exchange(data, most_bytes))
        except aiohttp.ClientHttpProxyError as error:
            if error.status == 407:
                raise CallFailure("bad_key", 407) from None
            raise CallFailure("unreachable", said=f"the proxy answered {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            if type(error) is TimeoutError and not error.errno:
                raise CallFailure("timeout") from None
            # Only these leave the URL, which may hold a password, out of their text.
            plain = isinstance(error, aiohttp.ClientConnectorError)
            raise CallFailure("unreachable", said=str(error) if plain else "") from None

    async def _exchange(self, data: bytes, most_bytes: int) -> Any:
        async with self._session.post(
            self._url, data=LeasedBody(data), allow_redirects=False
        ) as reply:
            if 300 <= reply.status < 400:
                raise self._redirected(reply)
            answer = _parsed(await _read(reply, most_bytes))
        if reply.status >= 400:
            raise failure_of(reply.status, answer, reply.headers)
        return answer

    def _redirected(self, reply: aiohttp.ClientResponse) -> CallFailure:
        """Adopt a new address on the same server. Another server would be handed our key."""
        old = self._url
        place = "nowhere"
        with suppress(KeyError, ValueError):
            new = old.join(URL(reply.headers["Location"]))
            secured = new.scheme == "https" and new.port == 443
            if new.host == old.host and (secured or new.origin() == old.origin()):
                self._url = new.with_user(old.user).with_password(old.password)
            place = str(new.origin())
        return CallFailure("unknown_model", reply.status, f"it redirects to {place}")

    def _reread_key(self) -> None:
        if path := self._settings.api_key_file:
            with suppress(UsageError):  # It may be half written. The next refusal reads it again.
                if (key := read_key_file(path, self._section)) != self._key:
                    log.info("read a new key", setting=f"{self._section}.api_key_file")
                    self._use_key(key)

    def _use_key(self, key: str) -> None:
        self._key = key
        if not key:
            return
        self._secrets.add(key)
        given = {name.lower() for name in self._settings.headers}
        if not self._url.user and "authorization" not in given:
            self._session.headers["Authorization"] = f"Bearer {key}"
        # Azure's older routes want a key in this header. An Entra token, which has dots, is none.
        if "/openai/deployments/" in self._url.path and "." not in key and "api-key" not in given:
            self._session.headers["api-key"] = key


def _url_for(base: URL, path: str) -> URL:
    """Add the path to a base URL, or to a whole one such as the Target URI that Azure shows."""
    if base.path.endswith("/openai/responses"):
        return base.with_path(f"{base.path.removesuffix('responses')}v1/{path}")
    return base.with_path(f"{_OPERATION.sub('', base.path.rstrip('/'))}/{path}", keep_query=True)


async def _read(reply: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    chunks = []
    size = 0
    while not reply.content.at_eof():
        chunk = await reply.content.readany()
        if (size := size + len(chunk)) > most_bytes:
            if reply.status >= 400:
                return b""
            raise CallFailure("huge_reply")
        chunks.append(chunk)
    return b"".join(chunks)


def _host_of(url: str, section: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise UsageError(
        f"{section}.base_url (or OPENAI_BASE_URL) is not a URL like http://localhost:11434/v1."
        " Write it whole, starting with http:// or https://."
    )


def _parsed(raw: bytes) -> Any:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        text = raw.decode(errors="replace")
    try:  # The standard parser takes half a surrogate pair.
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
