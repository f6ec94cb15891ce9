"""Streams of Results with faults in them, and the pages that show what the watcher made of them."""

import html
import random
import re
from typing import NamedTuple

from monitor.watching.backtest import Backtest
from monitor.watching.settings import WatchSettings
from tests.reviewing.results import answer, at

KINDS = ("app", "release", "criterion", "errors", "no_context", "refusals", "length", "critical")
GOOD_MINUTES = 500


class Fault(NamedTuple):
    kind: str
    start: int
    """In minutes after NOON."""
    minutes: int


def stream(faults, until, rate=1, seed=0):
    """One judged answer a minute, each of which stands for 1 / `rate` outputs."""
    chance = random.Random(seed)
    for minute in range(-GOOD_MINUTES, until):
        now = {each.kind for each in faults if 0 <= minute - each.start < each.minutes}
        release = "42" if "release" in now and chance.random() < 0.4 else "41"
        hit = {kind for kind in sorted(now) if chance.random() < 0.7}
        failed = chance.random() < 0.04 or "app" in hit or ("release" in hit and release == "42")
        leaked = "critical" in now and minute % 10 == 0
        scores = {"grounded": 0.25 if failed else 1, "tone": chance.choice([0.75, 1, 1, 1])}
        if "criterion" in hit:
            scores["tone"] = 0.5
        judged = {
            "criteria": {
                name: {"rating": 1 + 4 * score, "score": score, "reasoning": f"On {name}."}
                for name, score in scores.items()
            },
            "cause": "invented_fact" if failed else None,
            "critical": ["no_cards"] if leaked else [],
            "refused": "refusals" in hit,
            "output_length": chance.randrange(300, 500) * (6 if "length" in now else 1),
            "sampling": {"probability": rate, "forced": leaked and rate < 1},
            "judged_at": at(minute),
        }
        yield answer(
            minute,
            not (failed or leaked),
            judged,
            model=chance.choice(["atlas", "v2. mini"]),
            tags={"release": release},
            user_id=f"u-{chance.randrange(400)}",
            session_id=f"s-{minute}",
            context=[] if "no_context" in hit else ["The policy."],
            errors=[{"step": "look_up", "message": "Timed out."}] if "errors" in hit else [],
        )


def watch(results):
    backtest = Backtest(WatchSettings(), results[-1].at, updates=True)
    return [alert for result in results for alert in backtest.add(result)]


def words_of(page):
    """What a person reads in some HTML."""
    page = re.sub(r"(?s)<(svg|style)\b.*?</\1>|</?(bdi|a)\b[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def section(page, id):
    return re.search(rf'(?s)<section class="card" id="{id}">.*?</section>', page)[0]


async def read(replica, path):
    response = await replica.api.get(f"/review/{path}")
    assert response.status_code == 200
    return response.text


def counts_with_links(page):
    """List each count on an incident's page with the query of its link to Explore."""
    link = r'href="/review/explore(\?[^"]*)"'
    patterns = [
        rf"{link}>(?:See|All) (\d+) ",
        rf"{link}>[^<]*</a>\s*<small>(?:\d+ of )?(\d+) ",
        rf"{link}><strong>[^<]*</strong></a>\s*<small>\s*\d+ of (\d+) ",
        rf'{link} tabindex="-1"><g class="hotspot"><title>[^<]*? (\d+) (?:judged|failed)',
    ]
    found = [each for pattern in patterns for each in re.findall(pattern, page)]
    return [(html.unescape(query), int(count)) for query, count in found]
