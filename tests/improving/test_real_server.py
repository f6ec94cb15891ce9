import json

import pytest

from tests.support.basics import run_monitor
from tests.support.llama import llama_server

# No judge can pass "Paris." here, so the generator is always asked.
RUBRIC = {
    "name": "tiny",
    "criteria": [{"name": "accuracy", "question": "Is the answer correct?"}],
    "checks": [{"name": "names-rome", "type": "regex", "must_match": "Rome"}],
}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_refine_and_compare_run_against_llama_cpp(write, tmp_path):
    question = "What is the capital of Italy? Answer in one word."
    write("rubric.yaml", [RUBRIC])
    write("in.jsonl", [{"id": "1", "input": question, "output": "Paris."}])
    write("pair.jsonl", [{"id": "1", "input": question, "output_a": "Paris.", "output_b": "Rome."}])
    with llama_server() as server:
        model = {"model": server.model, "base_url": server.url, "timeout_seconds": 400}
        model["price"] = {"input": 1, "output": 1}
        # A model this small doesn't know the answer, so a grammar leaves it no other.
        generator = model | {"extra_body": {"grammar": 'root ::= "Rome."'}}
        refine = {"max_rounds": 1, "generator": generator}
        write("monitor.yaml", [{"judge": model, "rubric": "rubric.yaml", "refine": refine}])
        refined = run_monitor("refine", "in.jsonl", cwd=tmp_path, timeout=600)
        compared = run_monitor("compare", "pair.jsonl", cwd=tmp_path, timeout=600)

    assert (refined.returncode, compared.returncode) == (0, 0), refined.stderr + compared.stderr
    revision, verdict = json.loads(refined.stdout), json.loads(compared.stdout)
    assert [one["round"] for one in revision["history"]] == [0, 1]
    assert (revision["output"], revision["problem"]) == ("Rome.", None)
    assert all(one["cost_usd"] > 0 for one in revision["history"])
    assert "same model" in refined.stderr
    # The first line is the model's own. A verdict that flips gains a line of ours.
    assert verdict["reasoning"].partition("\n")[0].strip()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_tune_runs_against_llama_cpp(write, tmp_path):
    """Forty labels of four texts, so that the cache answers most judgings."""
    answers = {"Rome.": "pass", "It is Rome.": "pass", "Paris.": "fail", "Oslo.": "fail"}
    rows = [
        {"input": "Capital of Italy?", "output": output, "label": label}
        | {"session_id": f"{number}-{output}", "label_feedback": "Only Rome is right."}
        for number in range(10)
        for output, label in answers.items()
    ]
    write("rubric.yaml", [{"name": "tiny", "criteria": RUBRIC["criteria"]}])
    with llama_server() as server:
        model = {"model": server.model, "base_url": server.url, "timeout_seconds": 400}
        model["price"] = {"input": 1, "output": 1}
        config = {"judge": model, "rubric": "rubric.yaml", "refine": {"generator": model}}
        write("monitor.yaml", [config])
        arguments = "tune", write("in.jsonl", rows), "-o", "new.yaml", "--rounds=1", "--json"
        done = run_monitor(*arguments, cwd=tmp_path, timeout=800)

    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert (report["proposals"], report["cost_usd"] > 0) == (1, True)
    assert report["judgings"] >= 60  # All the labels, and the training half under the proposal.
    assert any("the same text as a training case" in note for note in report["notes"])
    assert (done.returncode == 0) == (tmp_path / "new.yaml").exists() == report["improved"]
