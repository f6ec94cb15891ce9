"""Compares the CPU that a result takes to store in a crowded session with an ordinary one's.

    python -m benchmarks.shared_session

2,000 results share the session `anonymous`, and 100 thumbs name only that session.
"""

import asyncio
import tempfile
import time

from tests.reviewing.replica import WordCounts, endpoint, open_replica
from tests.reviewing.results import answer, at, thumb

ROUNDS = 200


async def measure(replica, name, first_thumb):
    await replica.add(
        *(answer(n, timestamp=at(n / 10), session_id="anonymous") for n in range(2000))
    )
    thumbs = (thumb("down", first_thumb + 2 * n, session_id="anonymous") for n in range(100))
    await replica.add(*thumbs)
    spent = {"ordinary": 0.0, "crowded": 0.0}
    for number in range(2000, 2000 + 2 * ROUNDS):
        kind = "crowded" if number % 2 else "ordinary"
        result = answer(number, session_id="anonymous" if number % 2 else f"s-{number}")
        began = time.process_time()
        await replica.add(result)
        spent[kind] += time.process_time() - began
    ordinary = 1000 * spent["ordinary"] / ROUNDS
    crowded = 1000 * spent["crowded"] / ROUNDS
    print(f"| {name} | {ordinary:.1f} | {crowded:.1f} | {crowded / ordinary:.2f} |")


async def main():
    print("| the thumbs | ordinary, ms | crowded, ms | ratio |\n| --- | --- | --- | --- |")
    cases = {"came earlier": 0, "are all later, so each new result takes all 100": 2500}
    for name, first_thumb in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            async with (
                WordCounts() as embeddings,
                open_replica(
                    database_url=f"sqlite:///{folder}/monitor.db",
                    memories=endpoint(embeddings.url),
                    background=False,
                ) as replica,
            ):
                await measure(replica, name, first_thumb)


if __name__ == "__main__":
    asyncio.run(main())
