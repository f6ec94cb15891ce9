"""A session that many answers and thumbs share, such as `anonymous`."""

import random
import sys

from monitor.reviewing import ingest
from monitor.store import tables
from tests.reviewing.replica import on_sqlite
from tests.reviewing.results import answer, at, thumb


def work_to_store(db, results, settings):
    """Counts Python's calls, and on SQLite the steps of its virtual machine."""
    work = {"calls": 0, "steps": 1}

    def call(frame, event, _):
        work["calls"] += event == "call"

    def step():
        work["steps"] += 1

    driver = db.connection.driver_connection
    count_steps = getattr(driver, "set_progress_handler", lambda *_: None)
    count_steps(step, 1)
    sys.setprofile(call)
    try:
        for result in results:
            ingest.add(db, [result], settings)
    finally:
        sys.setprofile(None)
        count_steps(None, 1)
    return work


async def test_a_result_in_a_crowded_session_costs_at_most_twice_an_ordinary_one(start):
    replica = await start(background=False)
    await replica.add(
        *(answer(n, timestamp=at(n / 10), session_id="anonymous") for n in range(2000))
    )
    await replica.add(*(thumb("down", 2 * n, session_id="anonymous") for n in range(100)))

    async def work(first, session):
        results = [answer(n, session_id=session or f"s-{n}") for n in range(first, first + 5)]
        reviewing = replica.reviewing
        return await reviewing.database.write(work_to_store, results, reviewing.settings)

    await work(2000, None)  # This compiles the statements.
    ordinary = await work(2010, None)
    crowded = await work(2020, "anonymous")
    assert all(crowded[kind] <= 2 * ordinary[kind] for kind in ordinary), (crowded, ordinary)
    assert len(await replica.found(feedback="down")) == 100


@on_sqlite
async def test_thumbs_end_on_the_same_answers_whether_they_come_first_or_last(start, tmp_path):
    chance = random.Random(1)

    def some(prefix):
        return chance.choice([None, *(f"{prefix}-{n}" for n in range(3))])

    answers = [
        answer(
            n,
            result={"origin": chance.choice(["live", "live", "replay"])},
            timestamp=at(chance.uniform(0, 0.2)),
            id=some("r") or f"own-{n}",
            app=chance.choice("ab"),
            session_id=some("s"),
            trace_id=some("t"),
        )
        for n in range(40)
    ]
    thumbs = [
        thumb(
            "up",
            chance.uniform(-0.05, 0.25),
            app=chance.choice([None, "a", "c"]),
            session_id=some("s"),
            **chance.choice([{}, {}, {"trace_id": some("t")}, {"record_id": some("r")}]),
        )
        for _ in range(60)
    ]

    async def attached(name, *batches):
        replica = await start(database_url=f"sqlite:///{tmp_path}/{name}.db", background=False)
        for batch in batches:
            await replica.add(*batch)
        query = tables.feedback.select()
        rows = await replica.reviewing.database.read(lambda db: db.execute(query).all())
        return {row.id: row.item_id for row in rows}, await replica.found(feedback="up")

    last = await attached("last", answers, thumbs)
    assert len(set(last[0].values())) > 10
    assert await attached("first", thumbs, *(answers[n : n + 4] for n in range(0, 40, 4))) == last
