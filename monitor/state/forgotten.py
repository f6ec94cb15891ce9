"""Tells the watchers which results were forgotten, and clears their stored checkpoints."""

from collections.abc import Collection

from monitor.common.clock import utc_now
from monitor.kafka.reader import KafkaMessage
from monitor.messages import stable_id
from monitor.state.rows import ForgottenResults
from monitor.state.tables import State
from monitor.watching.quotes import IsForgotten, without_quotes


def _digest(result_id: str) -> str:
    return stable_id("forgotten", result_id)[:12]


def forgotten_results(state: State) -> IsForgotten | None:
    """Return the test for the results that were forgotten lately, if any were."""
    notes = state.forgotten_results.values()
    digests = {digest for note in notes for digest in note.metadata.split()}
    return (lambda result_id: _digest(result_id) in digests) if digests else None


async def announce(state: State, result_ids: Collection[str]) -> None:
    """Have every running watcher drop these results' quotes, so that it writes none back."""
    if digests := " ".join(sorted(set(map(_digest, result_ids)))):
        await state.forgotten_results.put(
            stable_id(digests), ForgottenResults(at=utc_now(), metadata=digests)
        )


class Checkpoints:
    """The newest checkpoint under each key, of any version."""

    def __init__(self, state: State, newest: dict[str, KafkaMessage]) -> None:
        self._state = state
        self._newest = newest

    @classmethod
    async def read(cls, state: State) -> "Checkpoints":
        return cls(state, {key: message async for key, message in state.entries("checkpoint/")})

    def quoted(self) -> set[str]:
        """List the ids of the results that they quote."""
        ids: set[str] = set()

        def note(result_id: str) -> bool:
            ids.add(result_id)
            return False

        for message in self._newest.values():
            without_quotes(message.value or b"", note)
        return ids

    async def clear(self, result_ids: Collection[str], dry_run: bool) -> int:
        """Write anew each checkpoint that quotes one of these results, and count them."""
        changed = 0
        for key, message in self._newest.items():
            stored = message.value or b""
            if (cleared := without_quotes(stored, result_ids.__contains__)) != stored:
                changed += 1
                headers = {name: (value or b"").decode() for name, value in message.headers}
                if not dry_run:
                    await self._state.write(f"checkpoint/{key}", cleared, headers)
        return changed
