"""Runs a command in the test's own process, which is far quicker than starting one."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from monitor.cli import main


class Done(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def printed(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_here(*arguments):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    stderr = io.StringIO()
    status = 0
    with (
        mock.patch.object(sys, "argv", ["monitor", *map(str, arguments)]),
        mock.patch("monitor.cli.common.configure_logs"),
        mock.patch("gc.set_threshold"),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as ended:
            status = ended.code or 0
    return Done(status, stdout.buffer.getvalue().decode(), stderr.getvalue())


def write_lines(folder, rows):
    path = folder / "logs.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
