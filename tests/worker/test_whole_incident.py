"""Silence and accept act on a related pair as one, at a real Alertmanager and through a restart."""

import random

import pytest

from tests.support.basics import make_record, make_result, run_monitor, wait_for
from tests.support.monitoring import Alertmanager
from tests.support.receiver import PagerDuty
from tests.support.workers import Worker, write_config

APPS = ("paged", "worsens", "deploying")


def results(app, start, stop, fail_rate):
    draw = random.Random(start)
    return [
        make_result(n, draw.random() >= fail_rate, make_record(n, app=app), id=f"{app}-{n}")
        for n in range(start, stop)
    ]


@pytest.mark.slow
def test_silence_and_accept_leave_nothing_paging_and_nothing_open(tmp_path, apache):
    """Each app has a `drift` and a related `low_quality`.

    | app       | its silence                             | it is accepted by |
    | paged     | none                                    | its later alert   |
    | worsens   | of the incident, between its two alerts | its first alert   |
    | deploying | of the kind `drift`, before both        | its later alert   |
    """

    def alerts(*arguments):
        done = run_monitor("alerts", *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stderr.split())

    def send(app, *stretch):
        apache.send(results(app, *stretch), apache.topic("results"))

    def fired(app):
        ours = [each for each in apache.read("alerts") if each["app"] == app]
        return [each for each in ours if each["status"] == "firing" and not each["update"]]

    def wait_until_delivered():
        end = {0: len(apache.read("alerts"))}
        for name in ("pagerduty", "alertmanager"):
            group = f"{apache.prefix}.{name}"
            wait_for(lambda group=group: apache.committed(group, apache.topic("alerts")) == end)

    def in_alertmanager():
        return sorted((each["labels"]["app"], each["labels"]["kind"]) for each in manager.alerts())

    apache.create(apache.topic("results"))
    with PagerDuty() as direct, PagerDuty() as routed, Alertmanager(pagerduty=routed) as manager:
        receivers = [
            direct.settings,
            {"type": "alertmanager", "url": manager.url, "resend_seconds": 2},
        ]
        settings = {"receivers": receivers, "publish_updates": True}
        kafka = {"session_timeout_seconds": 3}
        config = write_config(tmp_path, apache, None, alerts=settings, kafka=kafka)
        alerts("silence", "--for", "1h", "--app", "deploying", "--kind", "drift")
        with Worker(config, "watch"):
            for app in APPS:
                send(app, 0, 600, 0.03)
                send(app, 600, 900, 0.17)
            (drift,) = wait_for(lambda: fired("worsens"))
            wait_for(lambda: len(direct.open) == 2)
            assert "Silenced incident" in alerts("silence", drift["id"][:8], "--for", "1h")
            for app in APPS:
                send(app, 900, 1100, 0.7)
            wait_for(lambda: all(len(fired(app)) == 2 for app in APPS))
            pairs = {app: fired(app) for app in APPS}
            assert all(later["related_to"] == first["id"] for first, later in pairs.values())
            wait_until_delivered()
        heard = len(direct.alerts)
        firing = [("paged", "drift"), ("paged", "low_quality"), ("worsens", "drift")]
        assert in_alertmanager() == firing
        assert direct.open == {pairs["paged"][0]["id"], drift["id"]}
        wait_for(lambda: len(routed.open) == 2)

        with Worker(config, "watch") as worker:
            wait_for(lambda: worker.metric("alerts_silenced", receiver="alertmanager") >= 3)
            wait_for(lambda: worker.metric("alerts_silenced", receiver="pagerduty") >= 2)
            assert (in_alertmanager(), len(direct.alerts)) == (firing, heard)
            alerts("accept", pairs["paged"][1]["id"])
            wait_for(lambda: direct.open == {drift["id"]})
            wait_for(lambda: in_alertmanager() == [("worsens", "drift")])
            alerts("accept", drift["id"])
            alerts("accept", pairs["deploying"][1]["id"])
            wait_for(lambda: not worker.metric("alerts_firing"))
            wait_until_delivered()
            wait_for(lambda: not (direct.open or routed.open or manager.alerts()))
        listed = alerts("list")
    assert listed.startswith("0 firing. Silenced: drift alerts of deploying")
    assert "incident" not in listed
    assert [each["event_action"] for each in direct.alerts[heard:]] == ["resolve", "resolve"]
    assert len(direct.opened) == len(routed.opened) == 2
