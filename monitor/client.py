"""A client for a worker's `review` role: send traces, review them, and get memories back."""

import asyncio
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx2
from pydantic import computed_field
from pydantic_core import to_jsonable_python

from monitor.common.text import one_line
from monitor.errors import MonitorError, Unreachable, UsageError
from monitor.messages import Message, Outcome, Time

DEFAULT_URL = "http://127.0.0.1:9750"
_POLL_SECONDS = 0.25
Reply = TypeVar("Reply", bound=Message)


class TraceReview(Message):
    result: Outcome
    feedback_text: str | None = None
    source: Literal["judge", "person"]
    reviewer: str | None = None
    """The person's name, or the judge's model."""
    reviewed_at: Time

    @computed_field  # type: ignore[prop-decorator]
    @property
    def review_result(self) -> Outcome:
        """`result`, under the name that it has in Results and Reviews."""
        return self.result


class Trace(Message):
    id: str
    app: str
    review: TraceReview | None
    """The one that counts: a person's if there is one, else the judge's."""
    judge_review: TraceReview | None = None
    created_memory_id: str | None
    problem: str | None = None
    """Why the judge could not score it. It then waits for a person."""


class Memory(Message):
    id: str
    app: str
    text: str
    outcome: Outcome
    similarity: float
    utility: float
    """From 0 to 1: how often the traces that used it passed, starting at 0.5."""


class Augmented(Message):
    augmented_task: str
    memories: list[Memory]

    @property
    def memory_ids(self) -> list[str]:
        """For the next trace's `retrieved_memory_ids`."""
        return [memory.id for memory in self.memories]


class TraceFields(TypedDict, total=False):
    """What a trace may hold beside its task and response."""

    trajectory: Sequence[Any] | str
    context: Sequence[str]
    retrieved_memory_ids: Sequence[str]
    model: str
    metadata: Mapping[str, Any]
    review_result: Outcome
    feedback_text: str


class TraceNotFound(MonitorError):
    """No trace has this id, or retention has dropped it."""


class Client:
    """`token` defaults to MONITOR_HTTP__TOKEN. Memories stay within `app`.

    Calls raise Unreachable when trying again may help, UsageError for a wrong token or
    argument, and TraceNotFound.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        app: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._http = httpx2.Client(base_url=url, headers=_headers(token), timeout=timeout)
        self._app = app

    def augment_with_memories(self, task: str, limit: int = 5) -> Augmented:
        """Return the task with the lessons of similar ones added."""
        return self._call(Augmented, "/v1/memories/augment", task=task, limit=limit)

    def create_trace(self, task: str, final_response: str, **fields: Unpack[TraceFields]) -> Trace:
        """Store a trace at once. Without a `review_result`, the worker judges it afterwards."""
        return self._call(Trace, "/v1/traces", task=task, final_response=final_response, **fields)

    def create_trace_and_wait(
        self, task: str, final_response: str, *, timeout: float = 120, **fields: Unpack[TraceFields]
    ) -> Trace:
        """Store a trace, and wait until it has a `review` or a `problem`, or raise TimeoutError."""
        deadline = time.monotonic() + timeout
        trace = self.create_trace(task, final_response, **fields)
        while _is_waiting(trace, deadline):
            time.sleep(_POLL_SECONDS)
            trace = self.get_trace(trace.id)
        return trace

    def get_trace(self, trace_id: str) -> Trace:
        return self._call(Trace, _path(trace_id))

    def review_trace(
        self,
        trace_id: str,
        result: Outcome,
        feedback_text: str | None = None,
        *,
        reviewer: str | None = None,
    ) -> Trace:
        """Give a person's verdict on a trace or a Result. It overrides the judge's."""
        path = f"{_path(trace_id)}/review"
        return self._call(
            Trace, path, result=result, feedback_text=feedback_text, reviewer=reviewer
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, reply: type[Reply], path: str, /, **body: object) -> Reply:
        request = _request(self._http, path, self._app, body)
        with _reaching():
            response = self._http.send(request)
        return _read(reply, response)


class AsyncClient:
    """`Client` for asyncio, with the same arguments, methods and errors."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        app: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._http = httpx2.AsyncClient(base_url=url, headers=_headers(token), timeout=timeout)
        self._app = app

    async def augment_with_memories(self, task: str, limit: int = 5) -> Augmented:
        return await self._call(Augmented, "/v1/memories/augment", task=task, limit=limit)

    async def create_trace(
        self, task: str, final_response: str, **fields: Unpack[TraceFields]
    ) -> Trace:
        return await self._call(
            Trace, "/v1/traces", task=task, final_response=final_response, **fields
        )

    async def create_trace_and_wait(
        self, task: str, final_response: str, *, timeout: float = 120, **fields: Unpack[TraceFields]
    ) -> Trace:
        deadline = time.monotonic() + timeout
        trace = await self.create_trace(task, final_response, **fields)
        while _is_waiting(trace, deadline):
            await asyncio.sleep(_POLL_SECONDS)
            trace = await self.get_trace(trace.id)
        return trace

    async def get_trace(self, trace_id: str) -> Trace:
        return await self._call(Trace, _path(trace_id))

    async def review_trace(
        self,
        trace_id: str,
        result: Outcome,
        feedback_text: str | None = None,
        *,
        reviewer: str | None = None,
    ) -> Trace:
        path = f"{_path(trace_id)}/review"
        return await self._call(
            Trace, path, result=result, feedback_text=feedback_text, reviewer=reviewer
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _call(self, reply: type[Reply], path: str, /, **body: object) -> Reply:
        request = _request(self._http, path, self._app, body)
        with _reaching():
            response = await self._http.send(request)
        return _read(reply, response)


def _headers(token: str | None) -> dict[bytes, bytes]:
    token = (token or os.environ.get("MONITOR_HTTP__TOKEN", "")).strip()
    if not token:
        raise UsageError("Pass the worker's http.token as `token`, or set MONITOR_HTTP__TOKEN.")
    return {b"authorization": f"Bearer {token}".encode(), b"content-type": b"application/json"}


def _path(trace_id: str) -> str:
    return f"/v1/traces/{quote(trace_id, safe='')}"


def _request(
    http: httpx2.Client | httpx2.AsyncClient, path: str, app: str | None, body: dict[str, object]
) -> httpx2.Request:
    if not body:
        return http.build_request("GET", path)
    # Escaped to ASCII, since half an emoji at the end of a cut text has no UTF-8 form.
    text = json.dumps({"app": app} | body, default=lambda v: to_jsonable_python(v, fallback=str))
    return http.build_request("POST", path, content=text)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except httpx2.RequestError as error:
        raise Unreachable(
            f"The worker did not answer ({type(error).__name__}). Check the client's `url`."
        ) from error


def _read(reply: type[Reply], response: httpx2.Response) -> Reply:
    status = response.status_code
    try:
        if response.is_success:
            return reply.model_validate_json(response.content)
        detail = one_line(str(response.json()["detail"]), 500)
    except (ValueError, KeyError, TypeError):
        detail = "Not Found" if status < 500 else "It may be starting or stopping."
    if detail == "Not Found":
        raise UsageError(f"{response.url.host} has no review API. Check `url` and `--role review`.")
    if status == 404:
        raise TraceNotFound(detail)
    problem = f"The worker answered {status}. {detail}"
    if status >= 500 or status == 429:
        raise Unreachable(problem)
    raise UsageError(problem)


def _is_waiting(trace: Trace, deadline: float) -> bool:
    if trace.review or trace.problem:
        return False
    if time.monotonic() >= deadline:
        raise TimeoutError(f"Trace {trace.id} is stored but not yet judged. Try get_trace later.")
    return True
