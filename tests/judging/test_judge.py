import asyncio

import pytest

from monitor.common.prices import listed_price
from monitor.errors import Skipped, Unreachable
from monitor.judging.prompt import correction_texts
from monitor.privacy.redaction import Redactor
from monitor.privacy.settings import PrivacySettings
from monitor.reviewing.memory.recall import Correction
from tests.support.basics import make_record
from tests.support.judges import PRICE, bench, make_rubric
from tests.support.scripted_judge import blocks, completion, error, verdict

THREE = make_rubric(
    criteria=[
        {"name": "a", "question": "A?", "weight": 2},
        {"name": "b", "question": "B?", "fail_below": 2},
        {"name": "c", "question": "C?", "critical": True, "needs": ["context"]},
    ]
)


@pytest.mark.parametrize(
    ("ratings", "outcome", "score", "critical"),
    [
        ((3, 3, 3), "pass", 0.5, []),
        ((2, 3, 4), "fail", 0.4375, []),
        ((5, 1, 5), "fail", 0.75, []),
        ((5, 5, 2), "fail", 0.8125, ["c"]),
    ],
)
async def test_code_decides_from_weights_floors_and_critical(ratings, outcome, score, critical):
    reply = verdict(**dict(zip("abc", ratings, strict=True)))
    async with bench(lambda _: reply, rubric=THREE) as b:
        result = await b.score(context=["x"])
    assert (result.review_result, result.score, result.critical) == (outcome, score, critical)


async def test_nothing_is_graded_against_a_blank():
    async with bench(rubric=THREE) as b:
        assert list((await b.score(context=[" "])).criteria) == ["a", "b"]
        only = make_rubric(criteria=[THREE.criteria[2]])
        with pytest.raises(Skipped) as caught:
            await b.judge.judge(make_record(), only, {})
        assert caught.value.reason == "no_context"
    assert b.server.count == 1 and "C?" not in str(b.server.calls)


async def test_identical_content_is_paid_once_and_counted_each_time():
    async with bench(latency=0.02, cache_size=2) as b:
        results = await asyncio.gather(*[b.score(id=f"copy-{n}") for n in range(20)])
        assert (b.server.count, len({result.id for result in results})) == (1, 20)
        assert [result.judge.cost_usd for result in results] == [0.0018] + [0] * 19
        again = await b.score(id="copy-0")
        assert again.judge.cached and again.id == results[0].id
        await b.judge.judge(make_record(), b.rubric, {}, fresh=True)
        assert b.server.count == 2
        for number in (1, 2, 0):
            assert not (await b.score(number)).judge.cached


async def test_the_second_judge_takes_over_only_near_the_pass_mark():
    def strict(body):
        if body["model"] == "big":
            return error(400, code="content_filter") if "odd" in str(body) else verdict(right=1)
        return None

    async with bench(strict, second={"model": "big", "price": PRICE}) as b:
        clear, close, odd = [await b.score(output=o) for o in ("RATE=5", "RATE=3", "RATE=3 odd")]
    assert (clear.opinions, odd.opinions, odd.review_result) == ([], [], "pass")
    verdicts = [(opinion.model, opinion.review_result) for opinion in close.opinions]
    assert verdicts == [("judge-1", "pass"), ("big", "fail")]
    assert (close.review_result, close.score, close.judge.cost_usd) == ("fail", 0, 0.0036)


async def test_each_criterion_can_have_a_call_of_its_own():
    async with bench(rubric=THREE, call_per_criterion=True) as b:
        result = await b.score(output="RATE=4", context=["x"])
    assert (list(result.criteria), result.score) == (["a", "b", "c"], 0.75)
    assert result.judge.input_tokens == 2400
    assert sum("A?" in str(call) for call in b.server.calls) == 1


async def test_corrections_are_shown_as_data_and_bypass_an_older_verdict():
    async with bench() as b:
        await b.score()
        correction = Correction("Q", "An old answer", "fail", "Name the fee.")
        shown = correction_texts([correction], Redactor(PrivacySettings()))
        await b.judge.judge(make_record(), b.rubric, {}, corrections=shown)
    assert "said fail: Name the fee." in blocks(b.server.calls[1])["correction"]


async def test_cached_tokens_cost_less_and_an_unknown_price_is_null():
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    usage["prompt_tokens_details"] = {"cached_tokens": 800}
    for price, cost in ((PRICE | {"cached_input": 0.5}, 0.0007), (None, None)):
        async with bench(lambda _: completion(verdict(right=5), usage=usage), price=price) as b:
            assert (await b.score()).judge.cost_usd == cost


def test_prices_come_from_the_list_also_behind_a_gateway():
    price = listed_price("openai/gpt-4o", "http://gateway/v1")
    assert 0 < price.cached_input < price.input < price.output


async def test_the_probe_notices_a_model_that_writes_no_verdict():
    async with bench(lambda _: "Hello!") as b:
        with pytest.raises(Unreachable, match="not with a verdict"):
            await b.judge.probe()
