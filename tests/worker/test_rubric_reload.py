import json

import pytest

from monitor.common import metrics
from monitor.config.sections import Config
from monitor.judging.scorer import Scorer
from monitor.worker.services.rubric_reload import RubricReloader
from tests.support.basics import make_record, wait_for
from tests.support.workers import Worker, write_config

CRITERIA = [{"name": "right", "question": "Is it right?"}]
CHECKS = [{"name": "short", "type": "length", "max": 500}]


def publish(folder, name, **rubric):
    """Change the file as the kubelet changes a ConfigMap: by swapping the link `..data`."""
    (folder / name).mkdir()
    (folder / name / "rubric.yaml").write_text(json.dumps({"name": name} | rubric))
    (folder / "..data_tmp").symlink_to(name)
    (folder / "..data_tmp").replace(folder / "..data")
    if not (folder / "rubric.yaml").is_symlink():
        (folder / "rubric.yaml").symlink_to("..data/rubric.yaml")


@pytest.mark.slow
def test_an_edit_under_load_loses_no_record_and_pays_for_none_twice(tmp_path, apache, judge):
    apache.create()
    publish(tmp_path, "first", criteria=CRITERIA)
    judge.latency, sent = 0.3, 0
    config = write_config(
        tmp_path, apache, judge.url, rubric="rubric.yaml", judge={"cache_size": 0}
    )
    with Worker(config, "score") as worker:

        def under_load(name, **labels):
            nonlocal sent
            if sent - judge.count < 200:  # A backlog keeps calls in flight at every moment.
                apache.send([make_record(n) for n in range(sent, sent + 100)], partition=0)
                sent += 100
            return worker.metric(name, **labels)

        wait_for(lambda: under_load("results_total"))
        publish(tmp_path, "broken", criteria=CRITERIA, pass_at=70)
        wait_for(lambda: under_load("rubric_reloads_total", outcome="failed"))
        assert worker.metric("rubric_last_reload_successful") == 0
        publish(tmp_path, "second", criteria=CRITERIA, instructions="Mind the dates.")
        wait_for(lambda: under_load("results_total", rubric="second"))
        assert worker.metric("rubric_last_reload_successful") == 1
        wait_for(lambda: apache.committed() == {0: sent})
    results = apache.read("results")
    assert len({one["record"]["id"] for one in results}) == len(results) == judge.count == sent
    assert {one["rubric"]["name"] for one in results} == {"first", "second"}
    told = sum("Mind the dates." in call["messages"][0]["content"] for call in judge.calls)
    assert told == sum(one["rubric"]["name"] == "second" for one in results)
    assert "70 is off the scale" in worker.log
    assert worker.log.count("the rubric was reloaded") == 1


async def test_a_file_that_is_half_written_gone_or_not_allowed_changes_nothing(tmp_path):
    file = tmp_path / "rubric.yaml"
    file.write_text(json.dumps({"name": "first", "checks": CHECKS}))
    reloader, scorer = RubricReloader([str(file)]), Scorer(Config(rubric=str(file)))

    async def after(polls, **rubric):
        file.write_text(json.dumps(rubric)) if rubric else file.unlink()
        for _ in range(polls):
            await reloader.poll(scorer)
        succeeded = metrics.REGISTRY.get_sample_value("monitor_rubric_last_reload_successful")
        return scorer.rubric_for(make_record()).name, succeeded

    command = [{"name": "tests", "type": "command", "command": "true"}]
    assert await after(1, name="half", checks=CHECKS) == ("first", 1)
    assert await after(2) == ("first", 0)
    assert await after(2, name="commands", checks=command) == ("first", 0)
    assert await after(2, name="no-judge", criteria=CRITERIA) == ("first", 0)
    assert await after(2, name="second", checks=CHECKS) == ("second", 1)
