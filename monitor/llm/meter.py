"""Counts tokens and cost, and learns from them what the next call will use."""

from monitor.common import metrics
from monitor.llm.chat import Completion
from monitor.llm.fencing import Messages
from monitor.llm.prices import Usage, cost_of
from monitor.llm.settings import PriceSettings

_INPUT_TOKENS = metrics.judge_tokens.labels("input")
_OUTPUT_TOKENS = metrics.judge_tokens.labels("output")


class Meter:
    def __init__(self, price: PriceSettings | None) -> None:
        self.price = price
        self._tokens_per_byte = 0.28
        self._reply_tokens = 400.0
        self._calls = 0

    def expect(self, size: int) -> tuple[float, float]:
        """Estimate the input and output tokens of a call whose prompt has `size` bytes."""
        return size * self._tokens_per_byte, self._reply_tokens

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        return cost_of(self.price, input_tokens, output_tokens) if self.price else None

    def count(self, reply: Completion, size: int) -> Usage:
        read = reply.input_tokens
        written = reply.output_tokens
        if read is None or written is None:
            return Usage(read, written)
        self._calls += 1
        step = max(1 / self._calls, 0.02)
        self._tokens_per_byte += step * (read / (size or 1) - self._tokens_per_byte)
        self._reply_tokens += step * (written - self._reply_tokens)
        _INPUT_TOKENS.inc(read)
        _OUTPUT_TOKENS.inc(written)
        if not self.price:
            return Usage(read, written)
        cost = cost_of(self.price, read, written, reply.cached_tokens, reply.cache_write_tokens)
        metrics.judge_cost.inc(cost)
        return Usage(read, written, cost)


def size_of(messages: Messages) -> int:
    """Measure a prompt in bytes, which tokens follow better than characters across scripts."""
    return sum([len(turn["content"].encode(errors="replace")) for turn in messages])
