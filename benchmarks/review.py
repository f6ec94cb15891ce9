"""How fast the queue page and `augment` answer with 100,000 results and 10,000 memories.

Over HTTP on loopback, one request at a time, with the real embedding model for each question.
The stored vectors are made up, to save a minute: each lies near one of the questions, so that
every `augment` has a full list of candidates to rank.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import suppress

import httpx2
import numpy as np
import psutil
import sqlalchemy as sa

from monitor.llm.embeddings import open_embedder
from monitor.llm.settings import LOCAL_EMBEDDINGS, EmbeddingSettings
from monitor.store import tables
from tests.reviewing.replica import TOKEN, listening, make_review, open_replica
from tests.support.basics import make_record, make_result
from tests.support.postgres import Postgres

RESULTS, MEMORIES, REQUESTS = 100_000, 10_000, 100
FAIL_RATE = 0.5  # a long queue is the slow case
TOPICS = ["a refund", "my password", "a late parcel", "an invoice", "the warranty"]
QUESTIONS = [f"Hello, I have a question about {topic}. What should I do next?" for topic in TOPICS]


def results(numbers, chance):
    for number in numbers:
        texts = {"input": f"{chance.choice(QUESTIONS)} ({number})", "output": "An answer. " * 60}
        record = make_record(number, model=f"m-{number % 4}", **texts)
        yield make_result(number, chance.random() > FAIL_RATE, record)


def set_vectors(db, centres):
    noise = np.random.default_rng(0).normal(0, 0.05, (MEMORIES, centres.shape[1]))
    vectors = centres[np.arange(MEMORIES) % len(centres)] + noise
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    ids = db.scalars(sa.select(tables.memories.c.id)).all()
    each = tables.memories.update().where(tables.memories.c.id == sa.bindparam("which"))
    rows = [{"which": id, "vector": v.tobytes()} for id, v in zip(ids, vectors, strict=True)]
    db.execute(each.values(embedded_by=LOCAL_EMBEDDINGS), rows)


async def fill(url):
    async with open_replica(database_url=url, audit_rate=0.02, background=False) as replica:
        chance, started = random.Random(0), time.perf_counter()
        for first in range(0, RESULTS, 2000):
            await replica.add(*results(range(first, first + 2000), chance))
        print(f"  stored {RESULTS / (time.perf_counter() - started):,.0f} results a second")
        reviewed, started = chance.sample(range(RESULTS), MEMORIES), time.perf_counter()
        await replica.add(*(make_review(f"result-{n}", "fail", f"Lesson {n}.") for n in reviewed))
        print(f"  stored {MEMORIES / (time.perf_counter() - started):,.0f} reviews a second")
        embedder = open_embedder(EmbeddingSettings())
        centres = np.stack([await embedder.embed(question) for question in QUESTIONS])
        await replica.reviewing.database.write(set_vectors, centres)


def cpu_seconds():
    """Of this process, which is both client and worker, and of PostgreSQL's."""
    total, this = 0, psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def measure(url):
    async with (
        open_replica(database_url=url) as replica,
        listening(replica) as address,
        httpx2.AsyncClient(base_url=address, headers={"Authorization": f"Bearer {TOKEN}"}) as http,
    ):
        assert len(await replica.recall(QUESTIONS[0])) == 5
        assert len(await replica.queued()) == 50
        calls = {
            "empty page (the floor)": lambda n: http.get("/review/sign-in"),
            "queue page": lambda n: http.get("/review"),
            "queue, filtered": lambda n: http.get("/review?app=support&model=m-1&verdict=audit"),
            "queue, no match": lambda n: http.get("/review?model=none"),
            "item page": lambda n: http.get(f"/review/items/result-{n}"),
            "augment": lambda n: http.post("/v1/memories/augment", json={"task": QUESTIONS[n % 5]}),
        }
        for name, call in calls.items():
            times, cpu = [], cpu_seconds()
            for number in range(REQUESTS):
                started = time.perf_counter()
                (await call(number)).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            cpu = 1000 * (cpu_seconds() - cpu) / REQUESTS
            median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"  {name:24} median {median:5.1f} ms   p95 {p95:5.1f} ms   CPU {cpu:5.1f} ms")


async def main(kinds):
    if "sqlite" in kinds:
        print("SQLite")
        with tempfile.TemporaryDirectory() as folder:
            await fill(url := f"sqlite:///{folder}/monitor.db")
            await measure(url)
    if "postgresql" in kinds:
        print("PostgreSQL")
        with Postgres(fsync=True) as postgres:
            await fill(url := postgres.new_database())
            await measure(url)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["sqlite", "postgresql"]))
