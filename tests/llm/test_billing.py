"""Service tiers, the prompt cache, and what each reply is recorded to cost."""

import asyncio
import itertools
import json
from datetime import UTC, datetime

import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from pydantic import ValidationError

from monitor.common import prices
from monitor.common.prices import Listing, find_listing
from monitor.llm import retry_policy
from monitor.llm.flex import without_flex
from monitor.llm.settings import ModelSettings
from tests.support.judges import bench
from tests.support.scripted_judge import error
from tests.support.tiered_provider import TieredProvider, reply_at

LISTED = {"model": "gpt-5.4", "price": None}  # $2.50 and $15 a million, or $5 and $22.50 if long.


def tiers(b):
    return [call.get("service_tier") for call in b.server.calls]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("tier", "factor"), [("flex", 0.5), ("priority", 2), ("default", 1), (None, 1), ([], 1)]
)
async def test_a_reply_is_priced_by_the_tier_that_it_names(listed, tier, factor):
    price = LISTED if listed else {"price": {"input": 2.5, "output": 15}}
    async with bench(lambda body: reply_at(tier, body, 1000), service_tier="flex", **price) as b:
        assert (await b.score()).judge.cost_usd == pytest.approx(0.004 * factor)


async def test_a_long_prompt_costs_more():
    async with bench(lambda body: reply_at(None, body, 300_000), **LISTED) as b:
        assert (await b.score()).judge.cost_usd == pytest.approx(0.3 * 5 + 100 * 22.5e-6)


@pytest.mark.parametrize("tier", [None, "flex"])
@pytest.mark.parametrize("read", [1234, 200_000, 272_001])
def test_every_listed_model_costs_what_the_list_itself_works_out(read, tier, monkeypatch):
    now = datetime(2026, 12, 1, 18, tzinfo=UTC)  # Some prices go by the date, or the time of day.
    monkeypatch.setattr(prices, "utc_now", lambda: now)
    usage = Usage(input_tokens=read, output_tokens=77, cache_read_tokens=30, cache_write_tokens=20)
    context = {"service_tier": tier} if tier else None
    for provider in get_snapshot().providers:
        for model in provider.models:
            listed = model.calc_price(
                usage, provider, genai_request_timestamp=now, price_context=context
            )
            cost = Listing(provider, model).cost(read, 77, 30, 20, tier)
            assert cost == float(listed.total_price), model.id


def test_a_reseller_has_the_makers_tiers():
    listing = find_listing("gpt-5.4", "https://mine.openai.azure.com/openai/v1")
    assert listing.cost(1000, 100, tier="flex") == listing.cost(1000, 100) / 2


@pytest.mark.parametrize("model", ["gpt-oss-20b", "openai/gpt-oss-20b", "deepseek-ai/DeepSeek-R1"])
def test_a_model_on_ones_own_server_has_no_hosted_price(model):
    assert find_listing(model)
    assert not find_listing(model, "http://vllm:8000/v1")


@pytest.mark.parametrize("daily_usd", [5, None])
async def test_only_a_budget_assumes_the_makers_price_on_an_unknown_server(daily_usd):
    async with bench(model="deepseek-chat", price=None, daily_usd=daily_usd) as b:
        assert (await b.score()).judge.cost_usd is None
        assert (b.budget.spent_usd > 0) == bool(daily_usd)


def test_a_hosted_model_keeps_its_price_behind_a_gateway_and_an_open_one_at_its_host():
    assert find_listing("anthropic/claude-haiku-4-5", "http://litellm:4000/v1")
    assert find_listing("openai/gpt-oss-20b", "https://api.groq.com/openai/v1")


async def test_with_a_fifth_of_flex_calls_refused_the_cost_is_the_providers_own():
    provider = TieredProvider()
    async with bench(provider, service_tier="flex", **LISTED) as b:
        results = await asyncio.gather(*map(b.score, range(200)))
    assert (tiers(b).count("flex"), tiers(b).count(None), provider.refused) == (200, 40, 40)
    assert sum(result.judge.cost_usd for result in results) == pytest.approx(provider.billed_usd)
    assert b.budget.spent_usd == pytest.approx(provider.billed_usd)


async def hang():
    await asyncio.Event().wait()


def not_offered():
    return error(400, "Invalid service_tier argument", param="service_tier")


@pytest.mark.parametrize(("fault", "seconds"), [(hang, 2), (not_offered, 60)])
async def test_flex_that_hangs_or_is_not_offered_is_rested_and_tried_again(
    fault, seconds, monkeypatch
):
    def script(body):
        return fault() if broken and "service_tier" in body else None

    broken = True
    most = retry_policy.MOST_FLEX_FAILURES
    async with bench(script, service_tier="flex", timeout_seconds=seconds, scale=1) as b:
        await asyncio.gather(*map(b.score, range(most)))
        await b.score(10)
        assert (tiers(b).count("flex"), tiers(b)[-1]) == (most, None)
        broken = False
        monkeypatch.setattr("monitor.llm.flex.monotonic", lambda: float("inf"))
        await b.score(11)
        monkeypatch.undo()
        await b.score(12)
    assert tiers(b)[-2:] == ["flex", "flex"]


async def test_a_record_waits_for_flex_only_once():
    def script(body):
        if "service_tier" in body:
            return hang()
        return error(500) if tiers(b).count(None) == 1 else None

    async with bench(script, service_tier="flex", timeout_seconds=0.5) as b:
        assert (await b.score()).score == 1
    assert tiers(b).count("flex") == 1


async def test_a_fault_of_both_tiers_is_not_held_against_flex():
    def script(body):
        return error(400, "Unsupported.", param="temperature") if "temperature" in body else None

    async with bench(script, service_tier="flex", scale=1) as b:
        await asyncio.gather(*map(b.score, range(12)))
    assert tiers(b)[-12:] == ["flex"] * 12


async def test_an_outage_of_both_tiers_is_waited_out():
    calls = itertools.count()
    async with bench(lambda _: error(503) if next(calls) < 30 else None, service_tier="flex") as b:
        results = await asyncio.gather(*map(b.score, range(10)))
    assert [result.score for result in results] == [1] * 10


@pytest.mark.parametrize(("tier", "sent"), [("flex", None), ("priority", "priority")])
async def test_probes_and_a_caller_who_waits_do_not_use_flex(tier, sent):
    async with bench(service_tier=tier) as b:
        await b.judge.probe()
        with without_flex():
            await b.score()
    assert tiers(b) == [sent, sent]


def test_a_tier_in_extra_body_too_is_refused():
    with pytest.raises(ValidationError, match="set twice"):
        ModelSettings(service_tier="flex", extra_body={"service_tier": "flex"})


@pytest.mark.parametrize(
    ("settings", "is_explicit"),
    [
        ({"model": "gpt-5.6"}, True),
        ({"model": "openai/gpt-6-luna"}, True),
        ({"model": "my-deployment", "explicit_cache": True}, True),
        ({"model": "gpt-5.6", "explicit_cache": False}, False),
        ({"model": "gpt-5.5"}, False),
        ({"model": "gpt-35-turbo"}, False),
    ],
)
async def test_only_the_system_turn_is_cached_where_a_write_is_charged(settings, is_explicit):
    async with bench(**settings) as b:
        await b.score(0)
        await b.score(1)
    first, second = b.server.calls
    system, user = first["messages"]
    assert system == second["messages"][0] and isinstance(user["content"], str)
    if is_explicit:
        assert first["prompt_cache_options"] == {"mode": "explicit"}
        assert system["content"][-1]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    else:
        assert "prompt_cache" not in json.dumps(first)


@pytest.mark.parametrize("name", ["prompt_cache_options", "prompt_cache_breakpoint"])
async def test_a_gateway_that_refuses_cache_options_gets_none(name):
    def script(body):
        return error(400, f"Unknown parameter: {name}") if name in json.dumps(body) else None

    async with bench(script, model="gpt-5.6") as b:
        assert (await b.score()).score == 1
    assert "prompt_cache" not in json.dumps(b.server.calls[-1])
