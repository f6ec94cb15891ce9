"""Today's product keeps every public name of the release. It may add others."""

import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support.basics import ROOT
from tests.support.scripted_judge import ScriptedJudge
from tests.support.workers import Worker, write_config
from tests.upgrade import release

HERE = Path(__file__).parent
PINNED = json.loads((HERE / f"interface-{release.COMMIT}.json").read_text())
PLACEHOLDERS = {"name": "desk.css", "kind": "golden"}

pytestmark = pytest.mark.xdist_group("interface")


@cache
def interface_of(python, checkout, *names):
    command = [python, "-I", HERE / "interface.py", *names]
    return json.loads(subprocess.check_output(command, cwd=checkout))


@pytest.mark.slow
def test_the_snapshot_is_what_the_release_has():
    release.install_release()
    assert interface_of(release.PYTHON, release.SOURCE) == PINNED


@pytest.mark.parametrize(
    "part", ["commands", "settings", "metrics", "messages", "__all__", "python"]
)
def test_nothing_that_was_released_is_gone(part):
    today = interface_of(sys.executable, ROOT, *PINNED["names"])
    assert PINNED[part]
    assert sorted(set(PINNED[part]) - set(today[part])) == []


def test_every_released_route_is_served(embedded, tmp_path):
    def is_served(route):
        """Without a token, a route that exists refuses or redirects."""
        method, path = route.split()
        path = re.sub(r"{(\w+).*?}", lambda match: PLACEHOLDERS.get(match[1], "x"), path)
        return worker.get(path, b"" if method == "POST" else None)[0] not in (0, 404, 405, 500)

    embedded.create()
    with ScriptedJudge() as judge:
        embeddings = {"kind": "openai", "model": "m", "base_url": judge.url, "api_key": "k"}
        sections = {"http": {"token": "secret"}, "review": {"memories": {"embeddings": embeddings}}}
        config = write_config(tmp_path, embedded, judge.url, **sections)
        with Worker(config, "score", "review") as worker:
            assert [route for route in PINNED["routes"] if not is_served(route)] == []
            assert not any(map(is_served, ["GET /v1/none", "GET /review/none", "POST /healthz"]))
