"""`kind: openai` against a real llama.cpp server. Its model is too small to judge well."""

import json

import pytest

from monitor.llm.cache_folder import cache_folder
from monitor.messages import Result
from tests.support.basics import make_record, run_monitor
from tests.support.llama import llama_server

# One criterion and short records, because every token costs real CPU.
RUBRIC = """
name: sums
scale: [1, 5]
pass_at: 4
criteria:
  - name: correct
    question: Is the sum right?
"""


@pytest.mark.slow
def test_a_real_server_judges_twenty_records(tmp_path, monkeypatch):
    # The seal is part of the prompt. A fixed secret gives every machine the same replies.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache_folder().mkdir()
    (cache_folder() / "seal-secret").write_text("the same on every machine")
    records = [make_record(n, input=f"{n} + 2?", output=str(n + 2 + n % 2)) for n in range(20)]
    (tmp_path / "logs.jsonl").write_text("\n".join(r.model_dump_json() for r in records))
    (tmp_path / "rubric.yaml").write_text(RUBRIC)
    with llama_server() as server:
        judge = {"kind": "openai", "base_url": server.url, "model": server.model}
        judge |= {"max_concurrency": 2, "timeout_seconds": 200}
        config = {"judge": judge, "rubric": "rubric.yaml"}
        (tmp_path / "monitor.yaml").write_text(json.dumps(config))
        done = run_monitor("score", "logs.jsonl", cwd=tmp_path, timeout=280)
    assert done.returncode == 0, done.stderr
    results = [Result.model_validate_json(line) for line in done.stdout.splitlines()]
    assert [result.record.id for result in results] == [record.id for record in records]
    for result in results:
        rating = result.criteria["correct"].rating
        assert rating in range(1, 6)
        assert result.score == (rating - 1) / 4
        assert result.review_result == ("pass" if rating >= 4 else "fail")
        assert result.judge.model == server.model
        assert result.judge.input_tokens > 100
        assert result.judge.output_tokens > 10
