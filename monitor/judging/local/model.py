"""Runs a method of the local judge, and its model, on the records that wait."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from monitor.common.concurrency import in_daemon_thread
from monitor.errors import RecordError, Skipped, require_extra
from monitor.judging.local.case import MAX_CHARS, Answer, Case, quoted
from monitor.judging.local.method1 import WeakestSentence
from monitor.judging.local.method2 import WeighedClaims
from monitor.judging.local.names import DEFAULT_MODEL, LATEST_METHOD, Method, judge_name
from monitor.judging.local.network import Network, Prompt
from monitor.messages import Record

_METHODS: dict[Method, Callable[[Record], Case]] = {1: WeakestSentence, 2: WeighedClaims}
_BATCH_RECORDS = 16


@dataclass(frozen=True)
class Support:
    score: float
    """From 0 to 1, where 0.5 is the pass mark."""
    reasoning: str
    feedback: str
    input_tokens: int
    shortened: bool


class LocalModel:
    """Runs the model off the event loop. Records that wait for it are judged as one batch."""

    def __init__(
        self, model: str | None = None, method: Method = LATEST_METHOD, cache_size: int = 0
    ) -> None:
        self.name = judge_name(model, method)
        self._model = model or DEFAULT_MODEL
        self._method = _METHODS[method]
        self._cache_size = cache_size
        self._waiting: deque[tuple[Record, asyncio.Future[Support]]] = deque()
        self._runner: asyncio.Task[None] | None = None
        self._network: Network | None = None

    async def load(self) -> None:
        require_extra(
            "local",
            "ctranslate2",
            "huggingface_hub",
            "safetensors",
            "snowballstemmer",
            "tokenizers",
        )
        # Threads that spin while they wait waste much of the CPU when the cores are shared.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        self._network = await in_daemon_thread(lambda: Network(self._model, self._cache_size))

    def close(self) -> None:
        self._network = None
        while self._waiting:
            self._waiting.pop()[1].cancel()

    async def support(self, record: Record) -> Support:
        assert self._network, "call load() first"
        answer: asyncio.Future[Support] = asyncio.get_running_loop().create_future()
        self._waiting.append((record, answer))
        if not self._runner or self._runner.done():
            self._runner = asyncio.create_task(self._run(self._network))
        return await answer

    async def _run(self, network: Network) -> None:
        while self._waiting:
            taken = [self._waiting.popleft() for _ in range(_BATCH_RECORDS) if self._waiting]
            batch = [(record, answer) for record, answer in taken if not answer.done()]
            outcomes = await asyncio.to_thread(
                self._judge, network, [record for record, _ in batch]
            )
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.done():
                    continue
                if isinstance(outcome, Support):
                    answer.set_result(outcome)
                else:
                    answer.set_exception(outcome)

    def _judge(self, network: Network, records: list[Record]) -> list[Support | RecordError]:
        try:
            cases = [_unreadable(record) or self._method(record) for record in records]
            prompts = [
                [] if isinstance(case, Skipped) else list(map(network.prompt, case.questions))
                for case in cases
            ]
            answers = iter(network.answers([p.tokens for own in prompts for p in own]))
            return [
                case
                if isinstance(case, Skipped)
                else _support(case, own, [next(answers) for _ in own])
                for case, own in zip(cases, prompts, strict=True)
            ]
        except Exception as error:
            if len(records) > 1:  # Only the record at fault should fail.
                return [self._judge(network, [record])[0] for record in records]
            problem = (
                f"The local model failed on this record ({type(error).__name__}). If it fails on"
                " all of them, check judge.model and the free memory. Otherwise, please report it."
            )
            return [RecordError("judge_error", problem)]


def _unreadable(record: Record) -> Skipped | None:
    output = record.output[:MAX_CHARS]
    source = "\n".join(record.context)[:MAX_CHARS]
    if not any(map(str.isalnum, source)):
        return Skipped("no_context", "The record has no context to hold the output against.")
    if not any(map(str.isalnum, output)):
        return Skipped("no_output", "The output has no words to judge.")
    if not (_is_latin(output) and _is_latin(source)):
        return Skipped(
            "unsupported_language",
            "The local judge reads only the Latin alphabet. Use judge.kind: openai.",
        )
    return None


def _is_latin(text: str) -> bool:
    """Say whether the text is mostly in the Latin script. In others the model only guesses."""
    letters = [character for character in text if character.isalpha()]
    return 2 * sum(letter < "\u0250" for letter in letters) >= len(letters)


def _support(case: Case, prompts: list[Prompt], answers: list[Answer]) -> Support:
    score, reasoning, unsupported = case.conclude(answers)
    named = " and ".join(map(quoted, unsupported[:3]))
    feedback = named and f"Remove or correct what the context does not support: {named}"
    tokens = sum(len(prompt.tokens) for prompt in prompts)
    shortened = case.shortened or any(prompt.shortened for prompt in prompts)
    return Support(score, reasoning, feedback, tokens, shortened)
