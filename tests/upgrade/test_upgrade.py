"""The release and today's code take turns on the same topics and database.

Only processes, topics and HTTP are used, so the test holds whatever becomes of the internals.
"""

import pytest

from tests.support.basics import MONITOR, wait_for
from tests.support.receiver import Receiver
from tests.upgrade.deployment import BROKEN, FIRING, NORMAL, OVER, Deployment, Models
from tests.upgrade.release import install_release

LESSON = "Link to the returns form."


@pytest.mark.timeout(900)  # The first run installs the release.
def test_an_upgrade_and_a_rollback_lose_repeat_and_relearn_nothing(apache, tmp_path):
    """Each app has one story.

    | app   | release  | today    | release again    | today again            |
    | shop  | fires    | goes on  | goes on          | resolves               |
    | mail  | fires    | resolves | thinks it's open | fires anew             |
    | wiki  | baseline | fires    | never knows      | resolves               |
    | chat  | baseline | fires    | fires its own    | resolves both          |
    | quiet | baseline |          |                  | fires on that baseline |
    """
    release = install_release()
    with Models() as models, Receiver() as hook:
        site = Deployment(tmp_path, apache, models, hook)

        with site.running(release):
            site.send(300, NORMAL, "shop", "mail", "wiki", "chat", "quiet")
            site.send(25, BROKEN, "shop", "mail")
            site.wait_for_incidents(shop=[FIRING], mail=[FIRING])
            first_review = site.review("shop", LESSON)

        with site.running(MONITOR):
            site.assert_kept(first_review, "shop")
            wait_for(lambda: site.worker.metric("alerts_firing", kind="drift") == 2)
            # Far too few results to learn a baseline from, so these alerts use the release's.
            site.send(25, BROKEN, "shop", "wiki", "chat")
            site.send(200, NORMAL, "mail")
            site.wait_for_incidents(shop=[FIRING], mail=[OVER], wiki=[FIRING], chat=[FIRING])
            second_review = site.review("wiki", "Name the warranty.")

        with site.running(release):
            site.assert_kept(first_review, "shop")
            site.assert_kept(second_review, "wiki")
            site.send(25, BROKEN, "shop", "chat")
            site.send(2, BROKEN, "wiki")
            site.send(2, NORMAL, "mail")
        rolled_back = site.incidents(apache.read("alerts"))
        assert rolled_back == {
            "shop": [FIRING],
            "mail": [OVER],
            "wiki": [FIRING],
            "chat": [FIRING, FIRING],
        }

        with site.running(MONITOR):
            site.assert_kept(first_review, "shop")
            site.assert_kept(second_review, "wiki")
            site.send(40, BROKEN, "shop", "wiki", "chat", "quiet")
            site.wait_for_incidents(**rolled_back, quiet=[FIRING])
            site.send(300, NORMAL, "shop", "wiki", "chat")
            site.send(40, BROKEN, "mail")
            site.wait_for_incidents(
                shop=[OVER], mail=[OVER, FIRING], wiki=[OVER], chat=[OVER, OVER], quiet=[FIRING]
            )

    alerts = apache.read("alerts")
    assert site.incidents(hook.alerts) == site.incidents(alerts)
    assert all(alert["baseline"] == pytest.approx(1 / NORMAL, abs=0.03) for alert in alerts)
    assert len({result["record"]["id"] for result in apache.read("results")}) == site.sent
    assert len(apache.read("reviews")) == 2
