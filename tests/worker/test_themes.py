import pytest

from tests.support.basics import wait_for
from tests.support.embeddings import ScriptedEmbedder
from tests.support.questions import KINDS, question, results
from tests.support.workers import Worker, write_config


def distinct_question(kind, draw):
    """Keep the kinds far apart, so that they are learnt alike in any order of arrival."""
    return f"{KINDS[kind]} {KINDS[kind]} {question(kind, draw)}"


@pytest.mark.slow
def test_themes_are_shared_outlast_their_learner_and_never_hold_up_scoring(apache, judge, tmp_path):
    def score(numbers):
        apache.send(each.record for each in results(numbers, wording=distinct_question))
        wait_for(lambda: len(apache.read("results")) >= numbers.stop)
        wanted = {f"r-{number}" for number in numbers}
        found = (each for each in apache.read("results") if each["record"]["id"] in wanted)
        return {(r["record"]["tags"]["kind"], r["theme"] and r["theme"]["id"]) for r in found}

    apache.create()
    with ScriptedEmbedder() as embedder:
        themes = {"enabled": True, "max_themes": 8, "embeddings": embedder.settings}
        privacy = {"include_text": False}
        config = write_config(tmp_path, apache, judge.url, themes=themes, privacy=privacy)
        with Worker(config, "score") as first, Worker(config, "score") as second:
            score(range(320))
            wait_for(lambda: "themes are learnt" in first.log + second.log)
            learnt = score(range(320, 400))
            assert len(learnt) == len({theme for _, theme in learnt} - {None}) == 8
            learner, other = (first, second) if "are learnt" in first.log else (second, first)
            learner.stop()
            embedder.down = True
            assert {theme for _, theme in score(range(400, 420))} == {None}
            assert other.metric("themes_down") == 1
            embedder.down = False
            wait_for(lambda: not other.metric("themes_down"))
            assert score(range(420, 500)) == learnt
            other.stop()
        with Worker(config, "score") as restarted:
            assert score(range(500, 580)) == learnt
            assert restarted.metric("theme_results_total", theme="#1") > 0
    assert not any(b"money" in (each.value() or b"") for each in apache.messages("state"))
