"""Installs each release from this repository's history, in an environment of its own."""

import fcntl
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from tests.support.basics import CACHE, ROOT, missing_service


@dataclass(frozen=True)
class Release:
    commit: str

    @property
    def folder(self):
        version = sys.version_info
        return CACHE / f"release-{self.commit}-python{version.major}.{version.minor}"

    @property
    def source(self):
        return self.folder / "source"

    @property
    def python(self):
        return self.folder / "venv/bin/python"


FIRST = Release("7324054")
LAST = Release("afef8e0")


@cache
def install(release):
    """Return the command that starts a release. `-I` keeps today's code off its path."""
    release.folder.mkdir(parents=True, exist_ok=True)
    with (release.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (release.folder / "complete").exists():
            _unpack(release)
            _build_environment(release)
            (release.folder / "complete").touch()
    where = [release.python, "-I", "-c", "import monitor; print(monitor.__file__)"]
    imported = subprocess.check_output(where, cwd=ROOT, text=True)
    assert imported.startswith(str(release.folder / "venv")), imported
    return [release.python, "-I", "-m", "monitor"]


def _unpack(release):
    command = ["git", "archive", release.commit]
    archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
    if not archive or archive.returncode:
        missing_service(f"Release {release.commit}, which needs git and the full history,")
    release.source.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", release.source], input=archive.stdout, check=True)


def _build_environment(release):
    venv = [sys.executable, "-m", "venv", "--clear", release.folder / "venv"]
    pip = [release.python, "-m", "pip", "install"]
    if uv := shutil.which("uv"):  # It is many times quicker.
        venv.append("--without-pip")
        pip = [uv, "pip", "install", "--compile-bytecode", "--python", release.python]
    subprocess.run(venv, check=True)
    extras = ".[review,fast]" if release == LAST else ".[review]"
    subprocess.run([*pip, "-q", "-c", "requirements.lock", extras], cwd=release.source, check=True)
