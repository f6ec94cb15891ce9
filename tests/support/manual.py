"""Reads the manual's pages, and runs their examples as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.basics import ROOT, clean_environment
from tests.support.workers import Worker

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SAMPLE_ALERT_ID = "4ca5bcc8"
_FENCE = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)

# These commands install something or need a cluster. Each has the test that covers its work.
_MANIFESTS = "tests/deploy/test_manifests.py::"
COVERED_ELSEWHERE = {
    r"uv run monitor demo": "tests/demo/test_demo.py::test_",
    r"uv run pytest( --slow)?": "tests/test_docs.py::test_",
    r"pip install '?\.(\[[a-z,]+\])?'?": "tests/deploy/test_dockerfile.py::test_what_the_image",
    r"docker build -t judge-monitor --build-arg EXTRAS=review \.": (
        "tests/deploy/test_dockerfile.py::test_what_the_image"
    ),
    r"docker compose -f config/compose/compose\.yaml --profile demo up --build": (
        f"{_MANIFESTS}test_the_compose_services"
    ),
    r"kubectl apply -k config/kubernetes/deployment": f"{_MANIFESTS}test_each_worker",
}


@dataclass(frozen=True)
class Block:
    """A fenced block. Its `kind` is the fence's label, or the file that a YAML block names."""

    kind: str
    text: str


def blocks(page, *kinds):
    found = []
    for _, _, label, text in _FENCE.findall(page.read_text()):
        name = re.match(r"# (\S+\.ya?ml)\n", text) if label == "yaml" else None
        found.append(Block(name[1] if name else label, text))
    return [block for block in found if not kinds or block.kind in kinds]


def prose(page):
    return _FENCE.sub("", page.read_text())


def without_covered_commands(script):
    return re.sub(rf"(?m)^({'|'.join(COVERED_ELSEWHERE)}) *(#.*)?\n", "", script)


class Terminal:
    """A folder that holds the examples, and an environment in which `monitor` is installed."""

    def __init__(self, folder, env):
        shutil.copytree(ROOT / "examples", folder / "examples")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.folder, self.env = folder, env | {"PATH": path, "OPENAI_API_KEY": "test-key"}
        self.replacements = {}
        """The test's own value for each address, name or id that the page shows."""

    def localise(self, text):
        for theirs, ours in self.replacements.items():
            text = text.replace(theirs, ours)
        return text

    def run(self, block):
        """Run a block to its end, and return all that it printed."""
        text = self.localise(without_covered_commands(block.text))
        shell = [sys.executable] if block.kind == "python" else ["bash", "-eo", "pipefail"]
        options = {"cwd": self.folder, "env": clean_environment(**self.env), "text": True}
        done = subprocess.run([*shell, "-c", text], capture_output=True, **options)
        assert done.returncode == 0, text + done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self, block):
        """Start a block that ends with `monitor run`, which goes on until it is stopped."""
        text = self.localise(without_covered_commands(block.text))
        program = ["bash", "-ec", re.sub(r"(?m)^monitor run\b", r"exec \g<0>", text)]
        return Worker(self.folder / "monitor.yaml", env=self.env, program=program)


def starts_a_worker(block):
    return bool(re.search(r"(?m)^monitor run\b", block.text))
