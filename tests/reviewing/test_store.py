"""Every test here runs on SQLite and on PostgreSQL, unless it says otherwise."""

import asyncio
import itertools
import sqlite3
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from monitor.client import AsyncClient
from monitor.common.clock import DAY_SECONDS
from monitor.config.sections import Config
from monitor.errors import Unreachable, UsageError
from monitor.messages import Review, Revision
from monitor.reviewing import retention
from monitor.store import tables
from monitor.store.database import Database
from monitor.store.reviews import history
from monitor.worker.runtime import run_worker
from tests.reviewing.replica import TOKEN, endpoint, make_review, on_postgresql, on_sqlite
from tests.support.basics import ROOT, eventually, free_port, make_record, make_result


async def test_the_migrations_build_the_declared_schema(replica):
    def differences(db):
        def is_declared(name, kind, parents):  # The full-text index is each database's own.
            return not (name or "").startswith("search_")

        context = MigrationContext.configure(db, opts={"include_name": is_declared})
        return compare_metadata(context, tables.metadata)

    assert await replica.reviewing.database.read(differences) == []


async def test_failed_and_borderline_results_are_queued_once_and_canaries_never(replica):
    results = [
        make_result(0),
        make_result(1, passed=False),
        make_result(2, score=0.7),
        make_result(3, passed=False, origin="canary"),
        make_result(4, passed=False, score=None, judge=None, sampling={"forced": True}),
    ]
    await replica.add(*results, results[1])
    await replica.add(*results)
    assert await replica.queued() == ["result-4", "result-2", "result-1"]
    assert await replica.queued(verdict="fail") == ["result-4", "result-1"]
    assert await replica.queued(verdict="pass") == ["result-2"]


async def test_a_persons_review_overrides_the_judges_and_both_are_kept(replica):
    await replica.add(make_result(1, passed=False))
    trace = await replica.review("result-1", "pass", "It is right.")
    assert (trace["review"]["result"], trace["review"]["source"]) == ("pass", "person")
    assert trace["judge_review"]["result"] == "fail"
    assert trace["judge_review"]["feedback_text"] == "Feedback 1."
    assert await replica.queued() == []


async def test_the_same_review_twice_or_echoed_by_the_topic_changes_nothing(replica):
    await replica.add(make_result(1, passed=False))
    first = await replica.review("result-1", "fail", "Too short.")
    assert await replica.review("result-1", "fail", "Too short.") == first
    [sent] = await eventually(lambda: replica.published)
    await replica.add(Review.model_validate_json(sent.model_dump_json()))
    assert await replica.trace("result-1") == first
    assert len(await replica.reviewing.database.read(history, "result-1")) == 1


async def test_messages_in_any_order_end_in_the_same_review(replica):
    then = datetime.now(UTC) - timedelta(hours=1)
    for number, order in enumerate(itertools.permutations(range(4))):
        id = f"result-{number}"
        undone = make_review(id, "fail", "Oops.", reviewed_at=then + timedelta(minutes=1))
        messages = [
            make_result(number, passed=False),
            make_review(id, "pass", "Fine.", reviewed_at=then),
            undone,
            undone.model_copy(update={"withdrawn": True}),
        ]
        for index in order:
            await replica.add(messages[index])
        assert (await replica.trace(id))["review"]["feedback_text"] == "Fine."
    assert await replica.queued() == []
    assert replica.published == []


async def test_a_review_from_a_clock_that_runs_ahead_can_be_overridden(replica):
    next_year = datetime.now(UTC) + timedelta(days=365)
    await replica.add(make_result(1), make_review("result-1", "fail", reviewed_at=next_year))
    await replica.add(make_review("result-1", "pass"))
    assert (await replica.trace("result-1"))["review"]["result"] == "pass"


async def test_undo_publishes_a_withdrawal_and_puts_the_item_back(replica):
    await replica.add(make_result(1, passed=False))
    person = await replica.reviewer()
    await person.send("next")
    await person.answer("pass", "Looks fine.")
    assert await person.send("undo") == "result-1"
    assert ">Looks fine.</textarea>" in person.page.text
    await eventually(lambda: len(replica.published) == 2)
    given, withdrawal = replica.published
    assert withdrawal == given.model_copy(update={"withdrawn": True})
    await replica.add(given)  # the topic's echo must not bring it back
    trace = await replica.trace("result-1")
    assert (trace["review"]["source"], trace["created_memory_id"]) == ("judge", None)
    await person.answer("pass", "Looks fine.")
    assert (await replica.trace("result-1"))["review"]["source"] == "person"


async def test_odd_text_and_long_ids_are_stored(replica):
    odd, long_id = "a\x00b\ud83d", "".join(map(str, range(3000)))
    record = make_record(input=odd, output=odd, app=odd, model=long_id, retrieved_memory_ids=[odd])
    revision = Revision(
        record_id=odd, output=odd, score=1, original_score=0, rounds=1, stop_reason="threshold"
    )
    for id in (odd, long_id, "a/b?c#d"):
        result = make_result(passed=False, id=id, record=record, feedback_text=odd)
        await replica.add(result, revision)
    person = await replica.reviewer()
    await person.send("next")
    for _ in range(3):
        assert "a\ufffdb\ufffd" in person.page.text
        await person.answer("fail", "x\x00y")
    await replica.add(make_review(odd, "pass", odd, reviewer=odd))
    assert await replica.queued() == []
    for page in (
        "/reviewed",
        "/memories?words=%00&app=%00",
        "/calibration",
        "/export/golden.jsonl",
    ):
        await person.open(page)
        assert person.page.status_code == 200


async def test_retention_drops_old_results_but_never_a_persons_review(replica):
    await replica.add(*(make_result(n, passed=False) for n in range(5)))
    await replica.add(make_review("result-1"), make_review("result-9"))
    database, settings = replica.reviewing.database, replica.reviewing.settings
    await database.write(retention.drop_old, settings, time.time() + 29 * DAY_SECONDS)
    assert len(await replica.queued()) == 4
    while await database.write(retention.drop_old, settings, time.time() + 31 * DAY_SECONDS, 2):
        pass
    assert [n for n in range(5) if await replica.trace(f"result-{n}")] == [1]
    await replica.add(make_result(9))
    assert (await replica.trace("result-9"))["review"]["source"] == "person"


@pytest.mark.slow
async def test_two_replicas_serve_one_queue_and_no_item_twice(start):
    replicas = await asyncio.gather(start(), start())
    results = [make_result(n, passed=False) for n in range(16)]
    await asyncio.gather(*(replica.add(*results) for replica in replicas))

    async def work(person):
        seen, item = [], person.item
        while item:
            seen.append(item)
            item = await person.answer("fail")
        return seen

    people = [await replica.reviewer() for replica in replicas * 2]
    await asyncio.gather(*(person.send("next") for person in people))
    shares = await asyncio.gather(*map(work, people))
    assert all(shares)
    assert sorted(itertools.chain(*shares)) == sorted(result.id for result in results)
    await eventually(lambda: sum(len(replica.published) for replica in replicas) == 16)
    assert len({review.result_id for replica in replicas for review in replica.published}) == 16


async def test_a_skipped_or_abandoned_item_goes_to_someone_else(start):
    replica = await start(hold_minutes=0.02)
    await replica.add(make_result(1, passed=False), make_result(2, passed=False))
    first, second = await replica.reviewer(), await replica.reviewer()
    assert await first.send("next") == "result-2"
    assert await first.answer("skip") == "result-1"
    assert "Someone else has this item open" in await second.open("/items/result-1")
    assert await second.answer("skip") == "result-2"

    async def both_free():
        return len(await replica.queued()) == 2

    await eventually(both_free)
    assert await first.answer("fail") is None


@pytest.mark.slow
async def test_an_acknowledged_review_survives_kill_9(start, database_url, embeddings):
    port = free_port()
    command = [sys.executable, "-m", "tests.reviewing.replica", str(port), database_url]
    process = subprocess.Popen([*command, embeddings.url], cwd=ROOT)
    try:
        async with AsyncClient(f"http://127.0.0.1:{port}", TOKEN) as client:

            async def created():
                try:
                    return await client.create_trace("Where is my parcel?", "No idea.")
                except Unreachable:
                    return None

            trace = await eventually(created)
            acknowledged = await client.review_trace(trace.id, "fail", "Look the order up.")
    finally:
        process.kill()
        process.wait()
    replica = await start()
    assert (await replica.trace(trace.id))["review"]["feedback_text"] == "Look the order up."
    assert [m["id"] for m in await replica.recall("my parcel")] == [acknowledged.created_memory_id]
    # The dead one had neither published the review nor judged the trace.
    await eventually(lambda: replica.published and replica.judged)
    assert replica.published[0].feedback_text == "Look the order up."


async def test_a_review_is_published_once_the_broker_is_back(replica):
    failures = [Unreachable("The broker is down.")]

    async def fail_once(_):
        if failures:
            raise failures.pop()

    replica.on_publish = fail_once
    await replica.add(make_result(1))
    await replica.review("result-1", "fail")
    assert [review.result_id for review in await eventually(lambda: replica.published)] == [
        "result-1"
    ]


@on_postgresql
async def test_an_outage_is_a_503_and_the_role_carries_on_after_it(replica, postgres):
    await replica.add(make_result(1))
    await asyncio.to_thread(postgres.stop)
    try:
        assert (await replica.api.get("/v1/traces/result-1")).status_code == 503
        assert (await replica.api.get("/review")).status_code == 503
        with pytest.raises(Unreachable, match=r"review\.database_url"):
            await replica.add(make_result(2))
    finally:
        await asyncio.to_thread(postgres.start)
    await replica.review("result-1", "fail")
    await eventually(lambda: replica.published)


async def test_a_database_from_a_newer_release_is_refused(start):
    newer = sa.text("UPDATE alembic_version SET version_num = '9999'")
    await (await start()).reviewing.database.write(lambda db: db.execute(newer))
    with pytest.raises(UsageError, match="newer monitor"):
        await start()


@on_sqlite
async def test_start_up_waits_for_another_process_that_is_making_the_database(start, tmp_path):
    other = sqlite3.connect(tmp_path / "monitor.db")
    other.execute("BEGIN IMMEDIATE")
    asyncio.get_running_loop().call_later(0.3, other.close)
    assert await (await start()).queued() == []


@on_sqlite
async def test_an_unusable_database_is_named_without_its_password(start, tmp_path):
    (tmp_path / "notes").write_text("This is no database, only a file with some text in it.")
    for path in ("notes", "notes/monitor.db"):
        with pytest.raises(UsageError, match=r"review\.database_url"):
            await start(database_url=f"sqlite:///{tmp_path}/{path}")
    with pytest.raises(Unreachable, match="refused") as caught:
        await start(database_url=f"postgres://me:hunter2@127.0.0.1:{free_port()}/monitor")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(ValueError, match="use sqlite:///PATH or postgresql://"):
        await start(database_url="mysql://localhost/monitor")


async def test_the_role_refuses_to_start_without_a_token():
    with pytest.raises(UsageError, match=r"http\.token"):
        await run_worker(Config(), ["review"])


async def test_a_stopping_worker_takes_no_request_once_its_database_is_closed(
    tmp_path, monkeypatch
):
    port = free_port()
    nowhere = f"127.0.0.1:{free_port()}"
    sections = {
        "kafka": {"bootstrap_servers": nowhere},
        "judge": {"model": "unused", "base_url": f"http://{nowhere}"},
        "http": {"token": TOKEN, "port": port},
        "review": {
            "database_url": f"sqlite:///{tmp_path}/monitor.db",
            "memories": endpoint(f"http://{nowhere}"),
        },
    }
    close = Database.aclose
    statuses = []

    async def status():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}) as web:
            with suppress(httpx2.ConnectError):
                return (await web.get(f"http://127.0.0.1:{port}/v1/results")).status_code

    async def is_serving():
        return worker.done() or await status() == 200

    async def close_and_ask(database):
        await close(database)
        statuses.append(await status())

    monkeypatch.setattr(Database, "aclose", close_and_ask)
    stop = asyncio.Event()
    worker = asyncio.create_task(run_worker(Config.model_validate(sections), ["review"], stop=stop))
    await eventually(is_serving)
    stop.set()
    await worker
    assert statuses == [None]
