"""The watch role across crashes, and the `alerts` command."""

import json
import random
import sys
from datetime import UTC, datetime, timedelta

import pytest

from monitor.messages import Alert
from tests.support.basics import ROOT, make_record, make_result, run_monitor, wait_for
from tests.support.workers import Worker, write_config

# The real program, but it dies at one of the writes that follow its first alert.
CRASHING = """
import os, sys
from monitor.cli import main
from monitor.kafka.bus import Bus
from monitor.kafka.consumer import Consumer

moment, send, commit, written = os.environ["CRASH"], Bus.send, Consumer._commit, set()

def pass_by(now):
    if now == moment:
        os._exit(9)

async def watched_send(self, topic, *arguments, **options):
    what = "alert" if topic.endswith(".alerts") else "checkpoint" if written else "other"
    pass_by(f"before {what}")
    offset = await send(self, topic, *arguments, **options)
    pass_by(f"after {what}")
    written.update({what} - {"other"})
    return offset

async def watched_commit(self):
    await commit(self)
    if "checkpoint" in written and self.group.endswith(".watch"):
        pass_by("after commit")

Bus.send, Consumer._commit = watched_send, watched_commit
main()
"""


def results(start, stop, fail_rate):
    draw = random.Random(start)
    return [make_result(n, passed=draw.random() >= fail_rate) for n in range(start, stop)]


@pytest.fixture
def config(tmp_path, apache, hook):
    apache.create(apache.topic("results"))
    receivers = [{"type": "webhook", "url": hook.url}]
    alerts = {"receivers": receivers, "low_quality": {"max_fail_rate": 0.9}}
    return write_config(tmp_path, apache, None, alerts=alerts, kafka={"session_timeout_seconds": 3})


def wait_until_watched(apache, count):
    group, topic = f"{apache.prefix}.watch", apache.topic("results")
    wait_for(lambda: apache.committed(group, topic) == {0: count})


@pytest.mark.parametrize(
    "moment", ["before alert", "after alert", "after checkpoint", "after commit"]
)
def test_a_crash_at_any_write_loses_no_alert_and_makes_no_second(config, apache, hook, moment):
    apache.send(results(0, 1000, 0.05) + results(1000, 1400, 0.6), apache.topic("results"))
    program = [sys.executable, "-c", CRASHING]
    env = {"CRASH": moment, "PYTHONPATH": str(ROOT)}
    with Worker(config, "watch", env=env, wait=False, program=program) as worker:
        assert worker.process.wait(60) == 9
    with Worker(config, "watch") as worker:
        wait_for(lambda: hook.alerts)
        wait_for(lambda: worker.metric("alerts_firing", kind="drift") == 1)
        worker.stop()
    (alert,) = apache.read("alerts")
    assert {request.headers["webhook-id"] for request in hook.requests} == {
        hook.requests[0].headers["webhook-id"]
    }
    assert (hook.alerts[0]["id"], alert["kind"]) == (alert["id"], "drift")


def test_a_restart_keeps_the_baseline_and_accept_moves_it(config, apache, hook, tmp_path):
    topic = apache.topic("results")
    with Worker(config, "watch"):
        apache.send(results(0, 1000, 0.05), topic)
        wait_until_watched(apache, 1000)
    with Worker(config, "watch"):
        apache.send(results(1000, 1400, 0.5), topic)
        (firing,) = wait_for(lambda: hook.alerts)
        assert firing["baseline"] == pytest.approx(0.05, abs=0.03)
        listed = run_monitor("alerts", "list", cwd=tmp_path)
        assert json.loads(listed.stdout)["id"] == firing["id"]
        assert run_monitor("alerts", "accept", "nothing", cwd=tmp_path).returncode == 2
        assert run_monitor("alerts", "accept", firing["id"][:8], cwd=tmp_path).returncode == 0
        wait_for(lambda: len(hook.alerts) == 2)
        apache.send([*results(1400, 2400, 0.5), b"not a result"], topic)
        wait_until_watched(apache, 2401)
        assert run_monitor("alerts", "list", cwd=tmp_path).stdout == ""
    assert [alert["status"] for alert in hook.alerts] == ["firing", "resolved"]


def test_a_new_receiver_hears_what_is_firing_but_no_old_incident(config, apache, hook):
    then = datetime.now(UTC) - timedelta(days=2)
    about = {"kind": "drift", "severity": "critical", "app": "a", "signal": "s", "summary": "s"}
    history = [
        Alert(id=name, status=status, started_at=then, at=then, **about)
        for name, status in (("open", "firing"), ("over", "firing"), ("over", "resolved"))
    ]
    apache.create(apache.topic("alerts"))
    apache.send(history, apache.topic("alerts"), timestamp=int(then.timestamp() * 1000))
    hook.status = 503
    with Worker(config, "watch"):
        wait_for(lambda: hook.requests)
    hook.status = 200
    with Worker(config, "watch"):
        group = f"{apache.prefix}.webhook"
        wait_for(lambda: apache.committed(group, apache.topic("alerts")) == {0: 3})
    assert [alert["id"] for alert in hook.alerts] == ["open"]


def test_a_backlog_pages_only_for_the_incident_that_is_not_over(config, apache, hook):
    def days_old(app, results):
        then = datetime.now(UTC) - timedelta(days=3)
        for number, result in enumerate(results):
            record = make_record(number, app=app, timestamp=then + timedelta(seconds=number))
            yield result.model_copy(update={"record": record})

    incident = results(0, 1000, 0.05) + results(1000, 1400, 0.6)
    apache.send(days_old("over", incident + results(1400, 3000, 0.05)), apache.topic("results"))
    apache.send(days_old("open", incident), apache.topic("results"))
    with Worker(config, "watch"):
        (alert,) = wait_for(lambda: hook.alerts)
    assert alert["app"] == "open"
    assert [a["historical"] for a in apache.read("alerts") if a["app"] == "over"] == [True, True]


def test_a_review_process_does_not_pass_for_a_scorer(tmp_path, apache, judge, hook):
    apache.create()
    apache.send([make_record(n) for n in range(20)])
    alerts = {"receivers": [hook.settings], "no_traffic": {"after_minutes": 0.05}}
    config = write_config(tmp_path, apache, judge.url, alerts=alerts, http={"token": "t0k"})
    with Worker(config, "score") as scorer:
        wait_for(lambda: len(apache.read("results")) == 20)
        scorer.stop()
    with Worker(config, "review", "watch"):
        (alert,) = wait_for(lambda: hook.alerts)
    assert "no scorer is running" in alert["summary"]



