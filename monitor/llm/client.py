"""Asks a model until it has answered, within the rate limits and the budget."""

import asyncio
import math
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Generic, Self, TypeVar

from monitor.common import metrics
from monitor.common.concurrency import next_stage
from monitor.common.lease import wait_for_lease
from monitor.common.logging import log
from monitor.errors import RecordError, Unreachable, UsageError
from monitor.llm import retry_policy
from monitor.llm.budget import Budget
from monitor.llm.chat import ChatEndpoint, ChatRequest, Completion, Dropped, Schema, part_named_in
from monitor.llm.failures import ABOUT_THE_CONTENT, CallFailure
from monitor.llm.fencing import Messages, marked
from monitor.llm.health import Health
from monitor.llm.limiter import Limiter
from monitor.llm.meter import Meter, size_of
from monitor.llm.prices import Usage, listed_price
from monitor.llm.retry_policy import Attempts, RetryPolicy
from monitor.llm.settings import ModelSettings

T = TypeVar("T")
_LONGEST_PROMPT = 4_000_000  # Characters, or about a million tokens. It bounds a call's memory.
_PLAIN_PROBE = [
    {"role": "system", "content": "Do as the user asks."},
    {"role": "user", "content": "Reply with the word: ready"},
]


@dataclass(slots=True)
class Answer(Generic[T]):
    value: T
    usage: Usage
    """What all the tries used together."""
    shortened: bool


class ModelClient:
    """Makes the calls to one model, and retries them as `retry_policy` decides.

    It waits out an outage for `give_up_after` seconds, or for ever. Errors name `section`'s keys.
    """

    def __init__(
        self,
        settings: ModelSettings,
        budget: Budget,
        *,
        give_up_after: float | None = None,
        section: str = "judge",
    ) -> None:
        self.settings = settings
        self._budget = budget
        self._section = section
        model = settings.model
        price = settings.price or (listed_price(model, settings.url) if model else None)
        self.meter = Meter(price)
        self.limiter = Limiter(settings)
        self.health = Health(self.limiter, self._send_probe, self._explain, give_up_after)
        self._policy = RetryPolicy(settings.timeout_seconds)
        self.probe_with(_PLAIN_PROBE, None)
        self._dropped: Dropped = frozenset()
        self._adapting = asyncio.Lock()
        self._adapted_at = 0.0
        self._callers = self._shown_limit = 0

    async def __aenter__(self) -> Self:
        section = self._section
        model = self.settings.model
        if not model:
            variable = f"MONITOR_{section.replace('.', '__').upper()}__MODEL"
            raise UsageError(
                f"{section}.model is not set. Add it to the config, or set {variable}."
            )
        if self._budget.daily_usd and not self.meter.price:
            raise UsageError(
                f"budget.daily_usd can't be kept, because the price of {model} is unknown. Set"
                f" {section}.price: {{input: ..., output: ...}} in US dollars a million tokens."
            )
        self._endpoint = ChatEndpoint(self.settings, section)
        self._show_limit(self.settings.max_concurrency)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.health.close()
        await self._endpoint.close()
        self._show_limit(0)

    async def ask(
        self,
        prompt: Callable[[int | None], Messages],
        parse: Callable[[str], T],
        *,
        schema: Schema = None,
    ) -> Answer[T]:
        """Send `prompt(max_chars)` and parse the reply. `parse` raises RecordError to ask again."""
        messages, shortened = _within(prompt, self.settings.max_input_chars)
        whole = (messages, shortened)
        usage = Usage()
        unreadable = 0
        max_tokens = usual_tokens = self.settings.max_output_tokens
        while True:
            self._callers += 1
            try:
                reply, used = await self._complete(ChatRequest(messages, schema, max_tokens))
                usage += used
                if _silently_trimmed(reply, messages):
                    raise CallFailure("too_long")
            except CallFailure as failure:
                failure.__traceback__ = None  # It is a cycle, which would keep the prompt.
                if failure.kind not in ABOUT_THE_CONTENT:
                    raise self._cut_off() from None
                if failure.kind == "too_long" and (shorter := _shorter(prompt, messages)):
                    messages = shorter
                    shortened = True
                elif await self.health.others_work(monotonic()):
                    raise self._record_error(failure) from None
                else:  # The probe failed too, until someone fixed the server.
                    messages, shortened = whole
                continue
            finally:
                self._callers -= 1
            if reply.finish_reason == "length":
                if max_tokens > usual_tokens:
                    raise self._cut_off()
                max_tokens *= retry_policy.CUT_OFF_FACTOR
                continue
            await next_stage()
            try:
                return Answer(parse(reply.text), usage, shortened)
            except RecordError:
                if (unreadable := unreadable + 1) == retry_policy.UNREADABLE_TRIES:
                    raise

    def probe_with(self, messages: Messages, schema: Schema) -> None:
        """Probe with a request like the real ones, so that it fails whenever they all would."""
        self._probe_request = ChatRequest(messages, schema, self.settings.max_output_tokens)

    async def probe(self) -> str:
        """Make one real call now, and return its reply."""
        try:
            return (await self._send_probe()).text
        except CallFailure as failure:
            raise Unreachable(self._explain(failure)) from None

    async def _complete(self, request: ChatRequest) -> tuple[Completion, Usage]:
        """Repeat one request until it succeeds. Raises CallFailure if the request must change."""
        attempts = Attempts(self.settings.timeout_seconds)
        tokens = self._tokens_of(request) if self.settings.tokens_per_minute else 0
        while True:
            await self.limiter.acquire(tokens, first=bool(attempts.last_kind))
            started = monotonic()
            dropped = self._dropped
            try:
                answer = await self._send(request, dropped, attempts.timeout)
                self._policy.succeeded(attempts)
                return answer
            except CallFailure as error:
                failure = error.with_traceback(None)
                self._slow_down(failure, request.max_tokens)
            finally:
                self.limiter.release()
                self._show_limit(int(self.limiter.limit))
            if part_named_in(failure, dropped) and await self._adapt(request, dropped, started):
                self.limiter.restore()
                continue
            wait = self._after_429 if failure.kind == "rate_limited" else self._after_failure
            await wait(attempts, failure, started)

    async def _adapt(self, request: ChatRequest, dropped: Dropped, began: float) -> bool:
        """Let the probe find what the server refuses, and say whether requests have changed.

        The request's own error decides nothing, because it may echo the words of a record.
        """
        async with self._adapting:
            if self._dropped == dropped and self._adapted_at < began:  # One probe serves a round.
                with suppress(CallFailure):
                    await self._send_probe(replace(self._probe_request, schema=request.schema))
                self._adapted_at = monotonic()
        return self._dropped != dropped

    async def _after_failure(self, attempts: Attempts, failure: CallFailure, began: float) -> None:
        failed_at = monotonic()
        attempts.last_kind = failure.kind
        if not await self.health.others_work(began):
            self._policy.excuse(attempts)
            return
        latency = self.health.latency
        backoff = self._policy.after_failure(attempts, failure.kind, failed_at - began, latency)
        if backoff is None:
            raise self._record_error(failure)
        await asyncio.sleep(failed_at + backoff * random.uniform(0.5, 1) - monotonic())

    async def _after_429(self, attempts: Attempts, failure: CallFailure, began: float) -> None:
        self._policy.excuse(attempts)
        attempts.rate_limited_at.append(began)
        stalled = self.health.troubled_for(began) > retry_policy.STALLED_SECONDS
        if stalled and not await self.health.others_work(began):
            attempts.rate_limited_at = [began]
        match self._policy.after_429(attempts, self._callers):
            case "suspect" if await self.health.others_work(began):
                raise self._record_error(failure)
            case "suspect":
                attempts.rate_limited_at = [began]
            case "wait":
                await asyncio.sleep(retry_policy.STEP_ASIDE_SECONDS)

    def _slow_down(self, failure: CallFailure, max_tokens: int) -> None:
        """Tell the limiter of a failure, or raise if the same request is not worth another try."""
        enlarged = max_tokens > self.settings.max_output_tokens
        if failure.kind in ABOUT_THE_CONTENT or (failure.kind == "bad_request" and enlarged):
            raise failure
        if error := self.health.give_up_on_long_wait(failure):
            raise error from None
        if failure.kind == "rate_limited":
            self.limiter.throttled(failure.retry_after)
        else:
            self.limiter.failed(failure.retry_after)

    async def _send(
        self, request: ChatRequest, dropped: Dropped, timeout: float
    ) -> tuple[Completion, Usage]:
        size = size_of(request.messages)
        expected = self.meter.expect(size)
        estimate = self.meter.cost(*expected) or 0.0
        await wait_for_lease()
        await self._budget.reserve(estimate)
        # A call that we stop waiting for may still be billed.
        cost = 0.0 if self.health.down_since else estimate
        started = monotonic()
        outcome = "cancelled"
        metrics.judge_in_flight.inc()
        try:
            own = ChatRequest(marked(request.messages), request.schema, request.max_tokens)
            reply = await self._endpoint.complete(own, dropped, timeout)
            usage = self.meter.count(reply, size)
            cost = estimate if usage.cost_usd is None else usage.cost_usd
            outcome = "filtered" if reply.finish_reason == "content_filter" else "ok"
        except CallFailure as failure:
            cost = cost if failure.kind in ("timeout", "huge_reply") else 0.0
            outcome = "adapted" if part_named_in(failure, dropped) else failure.kind
            raise
        finally:
            self._budget.settle(estimate, cost)
            metrics.judge_in_flight.dec()
            metrics.judge_requests.labels(outcome).inc()
            metrics.judge_duration.observe(monotonic() - started)
        if usage.input_tokens:
            self.limiter.correct(usage.input_tokens + (usage.output_tokens or 0) - sum(expected))
        if outcome == "filtered":
            raise CallFailure("filtered")
        self.health.succeeded(started)
        return reply, usage

    async def _send_probe(self, request: ChatRequest | None = None) -> Completion:
        """Send the probe, dropping each part that is refused. If that works, all calls follow."""
        request = request or self._probe_request
        dropped = self._dropped
        while True:
            await self.limiter.pace(self._tokens_of(request))
            try:
                reply, _ = await self._send(request, dropped, self.settings.timeout_seconds)
                break
            except CallFailure as failure:
                if not (part := part_named_in(failure, dropped)):
                    raise
                dropped |= {part}
            finally:
                self._show_limit(int(self.limiter.limit))
        for part in sorted(dropped - self._dropped):
            log.info(
                "later calls leave out what the model refuses", model=self.settings.model, part=part
            )
        self._dropped |= dropped
        return reply

    def _tokens_of(self, request: ChatRequest) -> float:
        return sum(self.meter.expect(size_of(request.messages)))

    def _explain(self, failure: CallFailure) -> str:
        who = f"The model {self.settings.model} at {self._endpoint.host}"
        if failure.kind == "filtered":
            return f"{who} declines even a harmless record. Reword the rubric, or relax its filter."
        said = self._endpoint.quote(failure)
        return f"{who} {failure.advice(self._section)}." + (f" ({said})" if said else "")

    def _record_error(self, failure: CallFailure) -> RecordError:
        if failure.kind in ABOUT_THE_CONTENT:
            return RecordError(failure.kind, f"The model {failure.advice(self._section)}.")
        how = f"HTTP {failure.status}" if failure.status else "the connection was dropped"
        if failure.kind == "timeout":
            how = f"no answer within {self._section}.timeout_seconds"
        return RecordError(
            "breaks_judge",
            f"The model keeps failing on this record ({how}) while others succeed. Look at the"
            " record for something that the server can't handle, such as its size.",
        )

    def _cut_off(self) -> RecordError:
        return RecordError(
            "reply_cut_off",
            f"The model's reply ran out of tokens. Raise {self._section}.max_output_tokens.",
        )

    def _show_limit(self, limit: int) -> None:
        if limit != self._shown_limit:
            metrics.judge_concurrency_limit.inc(limit - self._shown_limit)
            self._shown_limit = limit


def _chars(messages: Messages) -> int:
    return sum(len(turn["content"]) for turn in messages)


def _within(prompt: Callable[[int | None], Messages], most: int | None) -> tuple[Messages, bool]:
    """Build the prompt in at most this many characters, and say whether that shortened it."""
    most = most or _LONGEST_PROMPT
    if _chars(messages := prompt(2 * most)) <= most:
        return messages, False
    return prompt(most), True


def _shorter(prompt: Callable[[int | None], Messages], messages: Messages) -> Messages | None:
    fixed = _chars(prompt(0))
    spare = _chars(messages) - fixed
    return prompt(fixed + spare // 2) if spare >= 200 else None


def _silently_trimmed(reply: Completion, messages: Messages) -> bool:
    """Detect a prompt that Ollama cut to its context, which is a power of two tokens long."""
    tokens = reply.input_tokens or 0
    if tokens < 2040 or abs(tokens - 2 ** round(math.log2(tokens))) > 4:
        return False
    return _chars(messages) > 5 * tokens
