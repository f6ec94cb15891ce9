"""Waits are scaled down: `scale` is how long one of the client's seconds lasts."""

import asyncio
import itertools
import random
from time import monotonic

import pytest

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.common.concurrency import cancel
from monitor.errors import BudgetSpent, RecordError, Unreachable
from tests.support.basics import eventually, free_port
from tests.support.judges import bench
from tests.support.scripted_judge import completion, error, verdict


def hang():
    return asyncio.sleep(600)


def scores(b, count):
    return asyncio.gather(*map(b.score, range(count)))


def record_calls(b):
    return [call for call in b.server.calls if "Answer" in call["messages"][-1]["content"]]


def gauge(name):
    return metrics.REGISTRY.get_sample_value(f"monitor_judge_{name}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        lambda: error(503),
        lambda: error(429),
        lambda: error(401),
        lambda: error(429, code="insufficient_quota"),
        lambda: error(400, "Something about every request."),
        hang,
    ],
)
async def test_a_20_second_outage_costs_few_calls_and_no_record(fault):
    down = True
    async with bench(lambda _: fault() if down else None, scale=0.05, timeout_seconds=3) as b:
        waiting = scores(b, 500)
        since = await eventually(lambda: b.judge.down_since)
        await eventually(lambda: (utc_now() - since).total_seconds() >= 20 * 0.05)
        during, down = b.server.count, False
        assert {result.score for result in await waiting} == {1}
        assert during <= 300
        assert b.judge.down_since is None
        assert b.judge.client.limiter.limit >= 16


@pytest.mark.parametrize("records", [1, 500])
@pytest.mark.parametrize(
    "nonsense", [lambda: "Sure, I can help!", lambda: "", lambda: verdict(other=5)]
)
@pytest.mark.slow
async def test_a_judge_that_answers_nonsense_is_waited_out_after_one_round(nonsense, records):
    down = True
    async with bench(lambda _: nonsense() if down else None, scale=0.05) as b:
        waiting = scores(b, records)
        assert "not with a verdict" in await eventually(lambda: b.judge.problem)
        await eventually(lambda: b.server.count - len(record_calls(b)) >= 6)
        assert len(record_calls(b)) <= min(2 * records, 64)
        down = False
        assert [result.score for result in await waiting] == [1] * records
        assert b.judge.down_since is None


async def test_a_judge_that_rambles_to_its_limit_for_every_record_is_waited_out():
    down = True
    async with bench(lambda _: completion("And so on", "length") if down else None) as b:
        waiting = scores(b, 20)
        assert "judge.max_output_tokens" in await eventually(lambda: b.judge.problem)
        down = False
        assert [result.score for result in await waiting] == [1] * 20


async def test_a_file_command_gives_up_on_a_judge_that_answers_nonsense():
    async with bench(lambda _: "Sure, I can help!", give_up_after=600) as b:
        with pytest.raises(Unreachable, match="not with a verdict"):
            await b.score()
    assert b.server.count == 5


@pytest.mark.slow
async def test_a_flood_of_records_that_draw_nonsense_is_no_outage():
    seen_down = []

    def confused(body):
        seen_down.append(b.judge.down_since)
        return "As you wish!" if "poison" in str(body) else None

    async with bench(confused) as b:
        flood = [b.score(number, output="poison") for number in range(300)]
        outcomes = await asyncio.gather(*flood, b.score(), return_exceptions=True)
        assert b.judge.client.limiter.limit >= 32
    assert [outcome.reason for outcome in outcomes[:-1]] == ["unreadable_reply"] * 300
    assert outcomes[-1].score == 1
    assert not any(seen_down)
    assert b.server.count < 3.3 * 300


async def test_a_judge_that_stumbles_on_one_probe_is_not_down():
    def weak(body):
        return "Hm." if "poison" in str(body) or "nine to five" in str(body) else None

    async with bench(weak, give_up_after=600) as b:
        with pytest.raises(RecordError, match="can't be used"):
            await b.score(output="poison")


async def test_an_outage_is_reported_and_probed_every_few_seconds():
    down = True
    async with bench(lambda _: error(503, "Loading") if down else None) as b:
        waiting = scores(b, 100)
        await eventually(lambda: b.judge.down_since)
        assert "HTTP 503: Loading" in b.judge.problem
        assert gauge("up") == 0
        health = b.judge.client.health
        assert health._interval() <= max(0.01, health.troubled_for(0) / 10)
        down = False
        await waiting
        assert (b.judge.problem, gauge("up"), b.judge.client.limiter.limit) == (None, 1, 64)


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (lambda: error(401, "Incorrect API key: sk-secret"), "judge.api_key"),
        (lambda: error(404, "No model for sk-secret", code="model_not_found"), "judge.model"),
        (lambda: error(429, type="insufficient_quota"), "quota"),
        (lambda: error(429, headers={"Retry-After": "700"}), "rate-limiting"),
    ],
)
async def test_a_file_command_gives_up_at_once_where_waiting_cannot_help(fault, fix):
    async with bench(lambda _: fault(), give_up_after=600, api_key="sk-secret") as b:
        outcomes = await asyncio.gather(*map(b.score, range(200)), return_exceptions=True)
    assert all(isinstance(outcome, Unreachable) for outcome in outcomes)
    assert fix in str(outcomes[0]) and "sk-secret" not in str(outcomes[0])


@pytest.mark.parametrize("fault", [lambda: error(500), lambda: error(429), hang])
async def test_the_wait_is_given_up_and_a_later_call_tries_again(fault):
    down = True
    async with bench(
        lambda _: fault() if down else None, give_up_after=0.6, timeout_seconds=0.6
    ) as b:
        with pytest.raises(Unreachable):
            await b.score()
        down = False
        assert (await b.score()).score == 1


async def test_a_closed_port_is_named():
    url = f"http://user:hidden@127.0.0.1:{free_port()}/v1"
    async with bench(base_url=url, give_up_after=0.1) as b:
        for call in (b.score, b.judge.probe):
            with pytest.raises(Unreachable, match=r"judge\.base_url") as caught:
                await call()
            assert "hidden" not in str(caught.value)


@pytest.mark.parametrize("others", [0, 200])
@pytest.mark.parametrize("fault", [lambda: error(500, "poison"), lambda: error(403), hang])
@pytest.mark.slow
async def test_a_record_that_always_breaks_the_judge_is_set_aside(fault, others):
    async with bench(
        lambda body: fault() if "poison" in str(body) else None,
        timeout_seconds=4,
        scale=0.1,
        give_up_after=6,
    ) as b:
        poison = asyncio.create_task(b.score(output="poison"))
        await scores(b, others)
        with pytest.raises(RecordError) as caught:
            await poison
        assert b.judge.down_since is None
    assert caught.value.reason == "breaks_judge" and "poison" not in str(caught.value)
    # Hanging, it gets one whole timeout and two quarters: 90 s by default.
    assert sum("poison" in str(call) for call in b.server.calls) <= (3 if fault is hang else 6)


@pytest.mark.parametrize("others", [0, 200])
async def test_a_record_that_alone_draws_429s_is_set_aside(others):
    async with bench(lambda body: error(429) if "poison" in str(body) else None) as b:
        poison = asyncio.create_task(b.score(output="poison"))
        await scores(b, others)
        with pytest.raises(RecordError, match="HTTP 429"):
            await poison


async def test_a_limit_that_only_the_probe_fits_costs_no_record():
    limited = True
    async with bench(lambda body: error(429) if limited and "Answer" in str(body) else None) as b:
        waiting = scores(b, 8)
        await eventually(lambda: b.server.count > 80)
        limited = False
        assert len(await waiting) == 8


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5])
async def test_scattered_errors_lose_no_record_and_keep_the_judge_busy(share):
    dice, limits = random.Random(1), []

    def flaky(_):
        limits.append(b.judge.client.limiter.limit)
        return error(500) if dice.random() < share else None

    async with bench(flaky, latency=0.02) as b:
        assert len(await scores(b, 500)) == 500
    assert b.server.count < 1.25 * 500 / (1 - share)
    assert sum(limits) / len(limits) > (40 if share < 0.5 else 16)


async def test_the_latest_retry_after_is_obeyed_by_all_callers():
    waits, arrivals = [0.05, 0.25, 1.0], []

    def limited(_):
        arrivals.append(monotonic())
        return error(429, headers={"Retry-After": str(waits.pop(0))}) if waits else None

    async with bench(limited, scale=1) as b:
        first = asyncio.create_task(b.score(99))
        await eventually(lambda: not waits and not b.judge.client.limiter.in_flight)
        await asyncio.gather(first, scores(b, 10))
    gaps = [later - earlier for earlier, later in itertools.pairwise(arrivals)]
    assert gaps[0] >= 0.05 and gaps[1] >= 0.25 and gaps[2] >= 1


@pytest.mark.slow
@pytest.mark.parametrize("status", [429, 503])
async def test_concurrency_backs_off_above_five_and_recovers(status):
    most = 5

    def crowded(_):
        return error(status) if b.server.in_flight > most else None

    async with bench(crowded, latency=0.01, scale=0.1) as b:
        await scores(b, 200)
        assert b.server.count < (400 if status == 429 else 600)
        most = 1000
        await asyncio.gather(*map(b.score, range(200, 900)))
        assert b.judge.client.limiter.limit == 64


@pytest.mark.parametrize("limit", [{"requests_per_minute": 60}, {"tokens_per_minute": 54_000}])
async def test_rate_limits_space_the_calls(limit):
    async with bench(scale=0.02, **limit) as b:
        await b.score(99)
        started = monotonic()
        await scores(b, 30)
    assert monotonic() - started >= 28 * 0.02


async def test_all_calls_start_at_once():
    async def gather_all(_):
        await eventually(lambda: b.server.most_in_flight == 300)

    async with bench(gather_all, max_concurrency=300) as b:
        await scores(b, 320)
    assert (b.server.most_in_flight, b.server.count) == (300, 320)


async def test_cancelling_leaves_limiter_cache_and_budget_consistent():
    dice, in_flight = random.Random(2), gauge("in_flight")
    async with bench(latency=0.02, max_concurrency=4, daily_usd=100) as b:
        calls = [asyncio.create_task(b.score(number % 20)) for number in range(100)]
        for doomed in dice.sample(calls, 60):
            await asyncio.sleep(dice.random() / 500)
            await cancel(doomed)
        assert all([(await call).score == 1 for call in calls if not call.cancelled()])
        assert (b.judge.client.limiter.in_flight, b.budget.reserved_usd) == (0, 0)
        assert gauge("in_flight") == in_flight
        assert len(await scores(b, 20)) == 20


async def test_the_budget_stops_the_calls():
    async with bench(daily_usd=0.02) as b:
        outcomes = await asyncio.gather(*map(b.score, range(50)), return_exceptions=True)
    assert sum(isinstance(outcome, BudgetSpent) for outcome in outcomes) == 50 - b.server.count
    assert 0.015 < b.budget.spent_usd == pytest.approx(b.server.count * 0.0018)
    assert b.budget.spent_usd <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize("slots", [1, 4])
async def test_a_small_server_that_finishes_abandoned_calls_is_not_swamped(slots):
    free, queues = asyncio.Semaphore(slots), []

    async def work():
        async with free:
            await asyncio.sleep(0.06 * slots)

    def queue_up(_):
        queues.append(b.server.in_flight)
        return asyncio.shield(work())

    async with bench(queue_up, timeout_seconds=1.2, scale=0.2) as b:
        assert len(await scores(b, 150)) == 150
    assert b.server.count <= 150 / 0.85
    assert max(queues[-30:]) <= 25  # Twenty calls are one timeout's worth of work.
