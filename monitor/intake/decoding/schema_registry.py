"""Decodes Confluent's Schema Registry framing: a schema id before the value, or in a header."""

import asyncio
import base64
import io
import uuid
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import orjson
from cachetools import LRUCache

from monitor.common.proxies import proxy_for
from monitor.errors import RecordError, Unreachable
from monitor.intake.decoding.avro_limits import check_avro
from monitor.intake.settings import IntakeSettings
from monitor.intake.values import Fields, as_list, as_object, text

if TYPE_CHECKING:
    import aiohttp
SCHEMA_HEADER = "__value_schema_id"
_TIMEOUT_SECONDS = 10


def split_frame(data: bytes) -> tuple[str, bytes] | None:
    """Return the schema's path in the registry and the payload, or None if it is not framed."""
    if data[:1] == b"\0" and len(data) >= 5:
        return f"schemas/ids/{int.from_bytes(data[1:5])}", data[5:]
    if data[:1] == b"\1" and len(data) >= 17:
        return f"schemas/guids/{uuid.UUID(bytes=data[1:17])}", data[17:]
    return None


class SchemaRegistry:
    def __init__(self, settings: IntakeSettings) -> None:
        self._limits = settings
        self._settings = settings.schema_registry
        self._schemas: LRUCache[str, tuple[Any, Fields] | RecordError] = LRUCache(1000)
        self._fetching = asyncio.Lock()
        self._session: aiohttp.ClientSession | None = None

    async def as_json(self, path: str, payload: bytes) -> bytes:
        """Decode a payload to JSON. A JSON Schema payload is JSON already, and needs no schema."""
        if (payload[:1], payload.rstrip()[-1:]) in ((b"{", b"}"), (b"[", b"]")):
            return payload
        import fastavro

        async with self._fetching:
            found = self._schemas.get(path)
            if found is None:
                found = await self._schema(path)
                self._schemas[path] = found
        if isinstance(found, RecordError):
            raise RecordError(found.reason, str(found))
        schema, named = found
        source = io.BytesIO(payload)
        try:
            check_avro(payload, schema, named, self._limits)
            value = fastavro.schemaless_reader(source, schema, handle_unicode_errors="replace")
            if source.read(1):
                raise ValueError("bytes left over")
            return orjson.dumps(value, default=_plain)
        except RecordError:
            raise
        except Exception:  # fastavro raises whatever the bytes happen to cause.
            raise RecordError(
                "invalid_avro",
                f"It doesn't fit {path}. Check that intake.schema_registry.url is the producer's"
                " registry.",
            ) from None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def _schema(self, path: str) -> tuple[Any, Fields] | RecordError:
        """Return the parsed schema and its named types, or the lasting reason for having none."""
        from fastavro.schema import SchemaParseException, UnknownType

        entry = await self._get(path)
        if entry.get("schemaType", "AVRO") != "AVRO":
            cause = "Protobuf" if entry["schemaType"] == "PROTOBUF" else "not valid JSON"
            return RecordError("unknown_schema", f"It is {cause}. Write Avro or JSON Schema.")
        named: Fields = {}
        try:
            return await self._parse(entry, named, set()), named
        except (SchemaParseException, UnknownType, ValueError, KeyError, TypeError):
            return RecordError(
                "unknown_schema", f"{path} is not a valid Avro schema. Correct it in the registry."
            )

    async def _parse(self, entry: Fields, named: Fields, seen: set[str]) -> Any:
        import fastavro

        for reference in as_list(entry.get("references")):
            subject = quote(text(reference["subject"]), safe="")
            path = f"subjects/{subject}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                await self._parse(await self._get(path), named, seen)
        return fastavro.parse_schema(orjson.loads(entry["schema"]), named)

    async def _get(self, path: str) -> Fields:
        import aiohttp

        url = self._settings.url
        if url is None:
            raise RecordError(
                "unknown_schema",
                "It looks like Avro with Schema Registry framing. Set intake.schema_registry.url.",
            )
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
            headers=self._credentials(),
            proxy=proxy_for(str(url)),
        )
        registry = f"The Schema Registry at {url.host}:{url.port}"
        try:
            async with self._session.get(f"{str(url).rstrip('/')}/{path}") as response:
                status = response.status
                entry = as_object(await response.text(errors="replace"))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unreachable(
                f"{registry} can't be reached ({type(error).__name__})."
                " Check intake.schema_registry.url."
            ) from None
        # A wrong URL gives 404 too, but not the registry's own five-digit code.
        if status == 404 and text(entry.get("error_code")).startswith("4040"):
            raise RecordError(
                "unknown_schema",
                f"{registry} has no {path}. Check that intake.schema_registry.url is the"
                " producer's registry.",
            )
        if status != 200 or "schema" not in entry:
            keys = "username and password" if status in (401, 403) else "url"
            raise Unreachable(
                f"{registry} answered {status}. Check the {keys} under intake.schema_registry."
            )
        return entry

    def _credentials(self) -> dict[str, str]:
        username = self._settings.username
        password = self._settings.password
        if username is None:
            return {}
        pair = f"{username}:{password.get_secret_value() if password else ''}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _plain(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
