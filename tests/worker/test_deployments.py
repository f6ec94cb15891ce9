"""Two deployments can't share names unnoticed, while one deployment's workers come and go."""

import pytest

from monitor.config.sections import Config
from monitor.operations.membership import describe, differences
from tests.support.basics import make_record, run_monitor, wait_for
from tests.support.workers import Worker, write_config

ALL_ROLES = ["score", "watch", "review"]
PRODUCTION = {
    "kafka": {"input_topics": ["shop.outputs"]},
    "alerts": {"receivers": [{"type": "slack", "url": "https://hooks.example.com/on-call"}]},
    "review": {"database_url": "postgresql://monitor:old@db.example.com/production"},
}
STAGING = {
    "kafka": {"input_topics": ["staging.outputs"]},
    "alerts": {"receivers": [{"type": "slack", "url": "https://hooks.example.com/developers"}]},
    "review": {"database_url": "postgresql://monitor:old@db.example.com/staging"},
}


def differs_from_production(config, roles):
    return differences(describe(Config(**config), roles), describe(Config(**PRODUCTION), ALL_ROLES))


@pytest.mark.parametrize("role", ALL_ROLES)
def test_each_role_of_another_deployment_is_known_for_one(role):
    assert len(differs_from_production(STAGING, [role])) == 3


@pytest.mark.parametrize(
    ("config", "roles"),
    [
        ({"kafka": PRODUCTION["kafka"]}, ["score"]),
        ({"alerts": PRODUCTION["alerts"]}, ["watch"]),
        (
            {"review": {"database_url": "postgres://new:secret@db.example.com/production"}},
            ["review"],
        ),
        (PRODUCTION | {"kafka": {"input_topics": ["shop.outputs", "more"]}}, ALL_ROLES),
        (PRODUCTION | {"rubric": "safety", "sampling": {"rate": 0.1}}, ALL_ROLES),
    ],
)
def test_split_roles_and_ordinary_changes_are_no_difference(config, roles):
    assert differs_from_production(config, roles) == []


def hooked(url):
    return {"receivers": [{"type": "webhook", "url": url}]}


def test_staging_is_refused_while_production_runs_and_a_rollout_is_not(
    tmp_path, apache, judge, hook
):
    apache.create()
    production = write_config(tmp_path, apache, judge.url, alerts=hooked(hook.url))
    other = {"alerts": hooked(f"{hook.url}/other")}
    rollout = write_config(tmp_path, apache, judge.url, "rollout.yaml", **other)
    elsewhere = {"kafka": {"input_topics": [f"{apache.input}-staging"]}}
    staging = write_config(tmp_path, apache, judge.url, "staging.yaml", **other, **elsewhere)
    with Worker(production):
        refused = run_monitor("run", "-c", staging, cwd=tmp_path, env={"MONITOR_HTTP__PORT": "0"})
        assert refused.returncode == 2
        assert "Set kafka.topic_prefix and kafka.group_id" in refused.stderr
        assert "kafka.input_topics and alerts.receivers" in refused.stderr
        assert "Another deployment" in run_monitor("check", "-c", staging, cwd=tmp_path).stdout
        with Worker(rollout) as replica:
            assert "alerts.receivers" in replica.log
            replica.stop()
    with Worker(staging):  # Production was killed, so this one replaces it.
        pass


def test_a_deployment_with_its_own_topics_may_not_split_the_input(tmp_path, apache, judge):
    apache.create(partitions=2)
    first = write_config(tmp_path, apache, judge.url)
    own_topics = {"topic_prefix": f"{apache.prefix}-staging"}
    second = write_config(tmp_path, apache, judge.url, "second.yaml", kafka=own_topics)
    with Worker(first, "score"), Worker(second, "watch"):
        refused = run_monitor("run", "-c", second, cwd=tmp_path, env={"MONITOR_HTTP__PORT": "0"})
        apache.send(map(make_record, range(20)))
        wait_for(lambda: len(apache.read("results")) == 20)
    assert refused.returncode == 2
    assert "Set kafka.group_id" in refused.stderr
