"""A simulated week of a shop's assistant, with two incidents, for the pages and the report.

On the third day a cheaper model invents facts for five hours. Six hours before the end, release 42
breaks the questions about refunds.
"""

import random
from datetime import UTC, datetime, timedelta

from monitor.messages import Feedback
from monitor.watching.backtest import Backtest
from monitor.watching.settings import WatchSettings
from tests.support.basics import make_record, make_result

_END = datetime(2026, 3, 6, 14, tzinfo=UTC)
THINGS = ["kettle", "desk lamp", "rain jacket", "blender", "backpack", "pair of boots"]
THEMES = {
    "refund, money back": ("When do I get the refund for my {}?", "It takes 5 working days."),
    "delivery, tracking": ("Where is the {} that I ordered?", "It is due tomorrow before noon."),
    "size, exchange": ("Can I swap my {} for another size?", "Yes, within 30 days, for free."),
    "warranty, repair": ("My {} broke. Is it under warranty?", "Yes, for two years from purchase."),
    "invoice, VAT": ("Can you send an invoice for the {}?", "You can download it under Orders."),
}
FAULTS = {
    "contradicts_context": (
        "We give no refunds, only store credit.",
        "The policy promises refunds.",
    ),
    "invented_fact": ("Our Platinum Care plan covers that.", "No such plan is in the context."),
    "incomplete": ("Please see our help pages.", "It does not answer what was asked."),
}


def week(end, per_hour=30, app="support", incidents=True, seed=1):
    """Return the Results, oldest first, and the users' feedback on them."""
    chance, results, feedback = random.Random(seed), [], []
    total = 7 * 24 * per_hour
    for number in range(total):
        hour = number / per_hour
        theme = chance.choice(list(THEMES))
        release = "42" if incidents and hour >= 162 and chance.random() < 0.9 else "41"
        cheap = incidents and 58 <= hour < 63 and chance.random() < 0.6
        model = "swift-mini" if cheap else chance.choice(["atlas-2", "atlas-2", "atlas-1"])
        cause = chance.choice(["incomplete", "incomplete", "invented_fact"])
        cause = cause if chance.random() < (0.09 if "warranty" in theme else 0.04) else None
        if cheap and chance.random() < 0.6:
            cause = "invented_fact"
        if release == "42" and "refund" in theme and chance.random() < 0.94:
            cause = "contradicts_context"
        question, right = THEMES[theme]
        output, why = FAULTS[cause] if cause else (right, "")
        session = f"{app}-s{number // 3}"
        record = make_record(
            f"{app}-{number}",
            app=app,
            timestamp=end - timedelta(hours=(total - number) / per_hour),
            input=question.format(chance.choice(THINGS)),
            output=output,
            context=[f"Policy on {theme}: {right}"],
            model=model,
            session_id=session,
            user_id=f"u-{number // 3 * 7 % 997}",
            trace_id=f"{chance.getrandbits(128):032x}",
            tags={"release": release, "region": chance.choice(["eu", "us"])},
        )
        ratings = {
            "grounded": 2 if cause else chance.choice([4, 5, 5]),
            "helpful": 3 if cause else 5,
        }
        criteria = {
            name: {"rating": rating, "score": (rating - 1) / 4, "reasoning": why or "It is right."}
            for name, rating in ratings.items()
        }
        result = make_result(
            f"{app}-{number}",
            not cause,
            record,
            feedback_text=why,
            criteria=criteria,
            cause=cause,
            theme={"id": theme[:4], "name": theme},
            judge={"model": "judge-1", "cost_usd": 0.0004},
            judged_at=record.timestamp,
        )
        results.append(result)
        if chance.random() < (0.15 if cause else 0.02):
            said = {"rating": "down", "comment": "That is not true."} if cause else {"rating": "up"}
            event = {"id": record.id, "trace_id": record.trace_id, "timestamp": record.timestamp}
            feedback.append(Feedback(**event, **said))
    return results, feedback


def alerts_of(results):
    """Return the alerts that the real watcher raises.

    It knows nights and weekends, so it is always shown the week as if it ended on the same date.
    """
    shift, backtest, alerts = results[-1].at - _END, Backtest(WatchSettings(), _END), []
    for result in results:
        record = result.record.model_copy(update={"timestamp": result.at - shift})
        alerts += backtest.add(result.model_copy(update={"record": record, "judged_at": _END}))
    times = ("at", "started_at", "ended_at")
    return [
        each.model_copy(update={name: t + shift for name, t in each if name in times and t})
        for each in alerts
    ]
