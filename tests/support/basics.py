"""What every test folder needs: ports, waiting, the program, and made-up messages."""

import asyncio
import inspect
import os
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from monitor.messages import Record, Result

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "judge-monitor-tests"
MONITOR = [sys.executable, "-m", "monitor"]
# Where Logfire is installed, its plugin for pydantic would load it into every process.
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "PYDANTIC_DISABLE_PLUGINS": "__all__"}
HAS_ONNX = sys.version_info < (3, 15)
with_onnx = pytest.mark.skipif(not HAS_ONNX, reason="onnxruntime has no wheel for this Python")


def shared(name):
    """A file of public data beside the checkout. The test skips without it."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def missing_service(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {_source(condition)}"
        time.sleep(0.05)
    return value


async def eventually(condition, timeout=60):
    """`wait_for` on the event loop. The condition may be async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"still false after {timeout} s: {_source(condition)}"
        await asyncio.sleep(0.05)


def _source(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else condition


def clean_environment(**extra):
    """Without the developer's own settings and keys."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("MONITOR_", "OPENAI_"))}
    return kept | _QUIET | extra


def run_monitor(*arguments, cwd, env=None, stdin=None, timeout=120):
    """Run the real program. Whatever else happens, it must not end in a traceback."""
    done = subprocess.run(
        [*MONITOR, *map(str, arguments)],
        cwd=cwd,
        env=clean_environment(**(env or {})),
        input=stdin or "",
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def make_record(number=0, **fields):
    usual = {"id": f"r-{number}", "app": "support", "input": f"Question {number}?"}
    return Record(**(usual | {"output": f"Answer {number}."} | fields))


def make_result(number=0, passed=True, record=None, **fields):
    usual = {
        "id": f"result-{number}",
        "record": record or make_record(number),
        "review_result": "pass" if passed else "fail",
        "score": 0.9 if passed else 0.2,
        "feedback_text": "" if passed else f"Feedback {number}.",
        "rubric": {"name": "general", "version": "v1", "pass_score": 0.67},
        "judge": {"model": "judge-1"},
        "judged_at": datetime.now(UTC),
    }
    return Result(**(usual | fields))
