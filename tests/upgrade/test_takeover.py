"""Today's code takes over each release's topics and database, and loses and repeats nothing.

Only commands, topics and HTTP are used, so the tests hold whatever becomes of the internals. Each
story has a step under the release, and one under today's code.
"""

import itertools
import json
from urllib.parse import urlencode

import pytest

from tests.support import questions, runs
from tests.support.basics import MONITOR, wait_for
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.upgrade.deployment import BROKEN, FIRING, NORMAL, OVER, TOKEN, Deployment, Models
from tests.upgrade.release import FIRST, LAST, install

pytestmark = pytest.mark.timeout(900)  # The first run installs the releases.


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/monitor.db"
    else:
        with Postgres() as server:
            yield server.new_database()


class Incidents:
    """Each app has one story.

    | app  | under the release                 | today                          |
    | shop | fires                             | goes on, and then resolves     |
    | mail | fires, under a silence if it can  | is paged once the silence ends |
    | chat | fires and resolves                | stays in the history           |
    | wiki | learns a baseline                 | fires on that baseline         |
    """

    def __init__(self, has_silences):
        self.has_silences = has_silences
        self.paged = {"shop": [FIRING], "chat": [OVER]}
        if not has_silences:
            self.paged["mail"] = [FIRING]

    def before(self, site):
        site.send(300, NORMAL, "shop", "mail", "chat", "wiki")
        if self.has_silences:
            site.command("alerts", "silence", "--for", "2h", "--app", "mail")
        site.send(25, BROKEN, "shop", "mail", "chat")
        site.wait_for_incidents(shop=[FIRING], mail=[FIRING], chat=[FIRING])
        site.send(300, NORMAL, "chat")
        site.wait_for_incidents(shop=[FIRING], mail=[FIRING], chat=[OVER])
        site.wait_for_pages(**self.paged)

    def after(self, site):
        wait_for(lambda: site.worker.metric("alerts_firing", kind="drift") == 2)
        # Far too few results to learn a baseline from, so wiki's alert uses the release's.
        site.send(25, BROKEN, "shop", "mail", "wiki")
        site.wait_for_incidents(shop=[FIRING], mail=[FIRING], chat=[OVER], wiki=[FIRING])
        site.send(300, NORMAL, "shop")
        everything = {"shop": [OVER], "mail": [FIRING], "chat": [OVER], "wiki": [FIRING]}
        site.wait_for_incidents(**everything)
        site.wait_for_pages(**self.paged | {"shop": [OVER], "wiki": [FIRING]})
        if self.has_silences:
            site.command("alerts", "unsilence", "--app", "mail")
        site.wait_for_pages(**everything)

        alerts = site.cluster.read("alerts")
        assert all(each["baseline"] == pytest.approx(1 / NORMAL, abs=0.03) for each in alerts)
        statuses = {each["id"]: each["status"] for each in alerts}
        listed = map(json.loads, site.command("alerts", "list", "--all").splitlines())
        assert {each["id"]: each["status"] for each in listed} == statuses
        wait_for(lambda: {a["id"]: a["status"] for a in site.api("alerts")["alerts"]} == statuses)
        for alert_id in statuses:
            assert {"fired_at", "resolved_at", "analysis"} <= site.api(f"alerts/{alert_id}").keys()


class Reviews:
    LESSON = "Link to the returns form."

    def before(self, site):
        self.trace = site.review("shop", self.LESSON)

    def after(self, site):
        site.assert_kept(self.trace, "shop", self.LESSON)
        site.review("wiki", "Name the warranty.")
        assert len(site.cluster.read("reviews")) == 2
        oldest = site.results("shop")[0]
        search = urlencode({"q": oldest["record"]["input"]})
        assert [each["id"] for each in wait_for(lambda: site.stored(search))] == [oldest["id"]]


class Retention:
    def before(self, site):
        assert "retention.ms" not in site.cluster.config_of(site.cluster.topic("results"))

    def after(self, site):
        week = {"retention.ms": "604800000", "segment.ms": "86400000"}
        for topic in map(site.cluster.topic, ("results", "reviews", "revisions", "alerts")):
            wait_for(lambda it=topic: site.cluster.config_of(it) == week)


class Runs:
    """One run has its Result. The other lacks its root, and holds the commit back."""

    def before(self, site):
        closed, still_open = runs.spans_of(0), runs.spans_of(1)[:-1]
        site.cluster.send([runs.export(closed), runs.export(still_open)])
        site.sent.append(f"{1:032x}")

    def after(self, site):
        late_span, root = runs.spans_of(0)[2], runs.spans_of(1)[-1]
        site.cluster.send([runs.export([late_span]), runs.export([root])])
        site.sent.append(f"{2:032x}")

    def at_the_end(self, site):
        records = [each["record"] for each in site.results("support")]
        assert [(each["output"], each["context"]) for each in records] == [
            ("Answer 0.", ["Passage 0."]),
            ("Answer 1.", ["Passage 1."]),
        ]


class Sessions:
    def turn(self, session, number):
        asked = f"Turn {number} of {session}?"
        return {"app": "desk", "session_id": session, "input": asked, "output": "Yes."}

    def before(self, site):
        site.log(*(self.turn(session, n) for session in ("ended", "resumed") for n in range(2)))
        wait_for(lambda: len(site.cluster.read("conversations")) == 2)

    def after(self, site):
        site.log(self.turn("resumed", 2))
        wait_for(lambda: len(site.cluster.read("conversations")) > 2)

    def at_the_end(self, site):
        (verdict,) = site.cluster.read("conversations")[2:]
        assert (verdict["record"]["id"], verdict["sampling"]["forced"]) == ("resumed", True)
        assert len(verdict["record"]["messages"]) == 5


class Thumbs:
    def before(self, site):
        site.log({"id": "disliked", "app": "desk", "input": "Why?", "output": "So."})
        site.cluster.send([{"record_id": "disliked", "app": "desk", "feedback": "thumbs_down"}])
        wait_for(lambda: site.stored("feedback=down"))

    def after(self, site):
        (result,) = wait_for(lambda: site.stored("feedback=down"))
        assert (result["record"]["id"], len(site.cluster.read("feedback"))) == ("disliked", 1)


class ForgottenUser:
    def before(self, site):
        site.log(
            {"id": "forgotten", "app": "desk", "user_id": "u-1", "input": "I?", "output": "No"}
        )
        wait_for(lambda: site.stored("user_id=u-1"))
        site.command("forget", "--user", "u-1")

    def after(self, site):
        assert site.stored("user_id=u-1") == []
        trace = {"task": "Me?", "final_response": "No.", "metadata": {"user_id": "u-1"}}
        assert site.worker.get("/v1/traces", trace, TOKEN)[0] == 410


class Themes:
    def themes_of(self, site, count):
        """Log the same questions of eight kinds each time, and return each one's theme."""
        asked = [each.record.input for each in questions.results(range(count))]
        answers = (f"Answer {number}." for number in itertools.count(len(site.sent)))
        site.log(*({"app": "faq", "input": each, "output": next(answers)} for each in asked))
        site.wait_for_results()
        results = site.results("faq")[-count:]
        return {each["record"]["input"]: each["theme"] and each["theme"]["id"] for each in results}

    def before(self, site):
        self.themes_of(site, 320)
        wait_for(lambda: "themes are learnt" in site.worker.log)
        self.learnt = self.themes_of(site, 40)
        assert len(set(self.learnt.values()) - {None}) > 4

    def after(self, site):
        assert self.themes_of(site, 40) == self.learnt


def take_over(release, site, stories):
    with site.running(install(release)):
        for story in stories:
            story.before(site)
    site.log_outputs(10, NORMAL, "while-stopped")
    with site.running(MONITOR):
        for story in stories:
            story.after(site)
        site.wait_until_all_is_read()
        stored = [each["record"]["id"] for each in site.stored()]
    assert sorted(stored) == sorted(set(site.sent) - {"forgotten"})
    results = site.cluster.read("results")
    assert sorted(each["record"]["id"] for each in results) == sorted(site.sent)
    assert site.models.count == len(results) + len(site.cluster.read("conversations"))
    assert site.cluster.messages("dead-letters") == []


def test_the_first_release_is_taken_over(apache, database_url, tmp_path):
    with Models() as models, Receiver() as hook:
        site = Deployment(tmp_path, apache, models, hook, database_url)
        take_over(FIRST, site, [Incidents(has_silences=False), Reviews(), Retention()])


def test_the_last_release_is_taken_over(apache, database_url, tmp_path):
    with Models() as models, Models() as embedder, Receiver() as hook:
        sections = {
            "intake": {"unit": "run", "run_idle_seconds": 600},
            "conversations": {"idle_minutes": 0.02},
            "themes": {"enabled": True, "max_themes": 8, "embeddings": embedder.embeddings},
        }
        site = Deployment(tmp_path, apache, models, hook, database_url, **sections)
        # A run is judged 10 seconds after its root, so the other stories go on meanwhile.
        traces, sessions = Runs(), Sessions()
        stories = [traces, sessions, Thumbs(), ForgottenUser(), Themes()]
        take_over(LAST, site, [*stories, Incidents(has_silences=True), Reviews(), Retention()])
    traces.at_the_end(site)
    sessions.at_the_end(site)
