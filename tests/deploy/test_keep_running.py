import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.support.basics import MONITOR, ROOT, clean_environment, free_port, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it runs in a Linux container")

KEEPER = [sys.executable, ROOT / "config/kubernetes/sidecar/keep_running.py"]
SERVE = """
import http.server, os, pathlib, signal, sys, time
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(%d if self.path == "/healthz" else 503)
        self.end_headers()
def drain(*_):
    time.sleep(0.3)
    pathlib.Path("drained").touch()
    sys.exit()
signal.signal(signal.SIGTERM, drain)
http.server.HTTPServer(("127.0.0.1", int(os.environ["MONITOR_HTTP__PORT"])), Health).serve_forever()
"""


def python(code):
    return [sys.executable, "-c", code]


@contextmanager
def kept(folder, command, **env):
    """Yields a function that reads the log. The keeper must outlast the block, and stop cleanly."""
    log = folder / "log"
    env = clean_environment(MONITOR_HTTP__PORT=str(free_port()), **env)
    with log.open("w") as file:
        keeper = subprocess.Popen(
            [*KEEPER, *command], cwd=folder, env=env, stderr=file, start_new_session=True
        )
    try:
        yield log.read_text
        assert keeper.poll() is None
        keeper.terminate()
        assert keeper.wait(30) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(keeper.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("command", "env", "problem"),
    [
        ([*MONITOR, "run", "-c", "absent.yaml"], {}, "exited with status 2"),
        (python("import os; os.kill(os.getpid(), 9)"), {}, "exited with status -9"),
        (python("pass"), {}, "exited with status 0"),
        (["./absent"], {}, "can't be run"),
        (python("import time; time.sleep(600)"), {"HUNG_SECONDS": "0.3"}, "/healthz failed"),
        (python(SERVE % 503), {"HUNG_SECONDS": "1"}, "/healthz failed"),
        (
            python("import time; held = b'x' * 90_000_000; time.sleep(600)"),
            {"MEMORY_LIMIT_BYTES": "100000000"},
            "neared the memory limit",
        ),
    ],
    ids=["bad config", "killed", "ended", "missing", "hung", "not polling", "leaking"],
)
@pytest.mark.slow
def test_the_container_outlives_the_worker_and_starts_it_again(tmp_path, command, env, problem):
    with kept(tmp_path, command, **env) as log:
        wait_for(lambda: log().count(problem) >= 2)


@pytest.mark.slow
def test_a_healthy_worker_is_left_alone_and_drains_on_sigterm(tmp_path):
    with kept(tmp_path, python(SERVE % 200), HUNG_SECONDS="3") as log:
        wait_for(lambda: log().count("GET /healthz") >= 6)
    assert "restarting" not in log()
    assert (tmp_path / "drained").exists()
