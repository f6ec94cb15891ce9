"""What the API and the desk share: bounded input, and 503 while the database is away."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from monitor.common.text import clean
from monitor.errors import Unreachable, UsageError

LONGEST_FEEDBACK = 20_000
_LARGEST_BODY = 8 << 20


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_outages(request: Request) -> Response:
            try:
                return await handle(request)
            except Unreachable as error:
                raise HTTPException(503, str(error), {"Retry-After": "5"}) from None
            except UsageError as error:
                raise HTTPException(422, clean(str(error))) from None

        return handle_outages


def whole_number(request: Request, name: str, most: int) -> int | None:
    """Read a query parameter that must be a number from 1 to `most`, if it is there."""
    if not (text := request.query_params.get(name)):
        return None
    if text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most:
        return int(text)
    fix = "Use the one that the last page gave" if name == "cursor" else f"Use 1 to {most:,}"
    raise UsageError(f"{name} is not valid. {fix}.")


async def read_body(request: Request, limit: int = _LARGEST_BODY) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise HTTPException(413, f"The body is over {limit:,} bytes. Send less.")
    except ClientDisconnect:
        raise HTTPException(400, "The body ended early. Send the request again.") from None
    return bytes(body)
