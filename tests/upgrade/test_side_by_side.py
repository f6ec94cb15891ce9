"""The release and today's code share the same consumer groups, as in a rolling deploy."""

import json
from contextlib import ExitStack

import pytest

from monitor.kafka.bus import partition_for
from tests.support.basics import MONITOR, wait_for
from tests.support.receiver import Receiver
from tests.upgrade.deployment import BROKEN, FIRING, NORMAL, OVER, TOKEN, Deployment, Models
from tests.upgrade.release import install_release

# One app for each of the two results partitions, so that each worker watches one.
APPS = list({partition_for(f"app-{n}", [0, 1]): f"app-{n}" for n in range(20)}.values())


def owns_one_partition(worker):
    """Say whether it has one of the input's partitions, and one of the watchers'."""
    metrics = worker.get("/metrics")[1]
    owned = "monitor_consumer_lag{", 'role="watch"'
    return all(metrics.count(gauge) == 1 for gauge in owned)


@pytest.mark.timeout(900)  # The first run installs the release.
def test_an_old_worker_beside_a_new_one_loses_nothing_and_pages_once(apache, tmp_path):
    with Models() as models, Receiver() as hook, ExitStack() as leaving:
        site = Deployment(tmp_path, apache, models, hook, partitions=2)
        old = leaving.enter_context(site.running(install_release()))
        site.send(300, NORMAL, *APPS)
        scored_alone = old.metric("results_total")

        with site.running(MONITOR) as new:
            wait_for(lambda: owns_one_partition(old) and owns_one_partition(new))
            site.send(60, BROKEN, *APPS)
            site.wait_for_incidents(**{app: [FIRING] for app in APPS})
            wait_for(lambda: old.metric("results_total") > scored_alone)
            wait_for(lambda: new.metric("results_total") > 0)
            for worker in (old, new):
                wait_for(lambda it=worker: it.metric("alerts_firing", kind="drift") == 1)
            trace = site.review(APPS[0], "Link to the returns form.")
            path = f"/v1/traces/{trace['id']}"
            assert json.loads(old.get(path, None, TOKEN)[1])["review"]["reviewer"] == "ada"

            leaving.close()
            site.send(300, NORMAL, *APPS)
            site.wait_for_incidents(**{app: [OVER] for app in APPS})

    assert site.incidents(hook.alerts) == {app: [OVER] for app in APPS}
    assert len({result["record"]["id"] for result in apache.read("results")}) == site.sent
