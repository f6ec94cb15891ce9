"""Real Prometheus and Alertmanager on loopback."""

import json
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.support.basics import free_port, missing_service, wait_for


def program(*names):
    """The path of the first of these that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing_service(names[0])


def run_tool(name, *arguments, stdin="", **options):
    """What the tool printed. It must exit 0."""
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class _Server:
    def __init__(self, command, config, port=None):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self._command = [*command, "--config.file=config", f"--web.listen-address={self.address}"]
        self._config = config

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="monitoring-"))
        (self._folder / "config").write_text(yaml.safe_dump(self._config))
        with (self._folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, stdout=output, stderr=output
            )
        try:
            wait_for(self._ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _ready(self):
        assert self._process.poll() is None, (self._folder / "output").read_text()
        try:
            with urllib.request.urlopen(f"{self.url}/-/ready", timeout=10):
                return True
        except OSError:
            return False

    def get(self, path, **parameters):
        try:
            with urllib.request.urlopen(f"{self.url}{path}?{urlencode(parameters)}") as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None


class Prometheus(_Server):
    """`with Prometheus(worker.address) as prometheus:` scrapes each second."""

    def __init__(self, *targets):
        config = {
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s"},
            "scrape_configs": [
                {"job_name": "monitor", "static_configs": [{"targets": [*targets]}]}
            ],
        }
        super().__init__([program("prometheus"), "--storage.tsdb.path=data"], config)

    def query(self, expression):
        """A (labels, value) for each series, as of now."""
        found = self.get("/api/v1/query", query=expression)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]


class Alertmanager(_Server):
    """Notifies `webhook_url` at once, of resolutions too.

    With a stand-in for `pagerduty`, it pages that instead, grouped as the manual advises.
    """

    def __init__(self, webhook_url=None, port=None, pagerduty=None):
        receiver = {
            "name": "test",
            "webhook_configs": [{"url": webhook_url}] if webhook_url else [],
        }
        route = {"group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        if pagerduty:
            receiver["pagerduty_configs"] = [{"url": pagerduty.url, "routing_key": "k"}]
            route["group_by"] = ["incident_id"]
        config = {"route": route | {"receiver": "test"}, "receivers": [receiver]}
        binary = program("prometheus-alertmanager", "alertmanager")
        super().__init__([binary, "--storage.path=data", "--cluster.listen-address="], config, port)

    def alerts(self):
        """Those that are firing."""
        return self.get("/api/v2/alerts")
