"""One set of topics and one database, which a release and today's code can both run on."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress

from aiohttp import web

from tests.support.basics import clean_environment, wait_for
from tests.support.embeddings import word_counts
from tests.support.scripted_judge import ScriptedJudge
from tests.support.workers import Worker, write_config

TOKEN = "open-sesame"
# One output in so many fails.
NORMAL, BROKEN = 20, 1
FIRING, OVER = ["firing"], ["firing", "resolved"]


class Models(ScriptedJudge):
    """The scripted judge, and embeddings by which texts are as alike as their words."""

    def __init__(self):
        super().__init__(keep_calls=False)
        self.embedded = []
        self.embeddings = {"kind": "openai", "model": "words", "base_url": self.url, "api_key": "k"}

    async def _answer(self, request):
        if request.path != "/v1/embeddings":
            return await super()._answer(request)
        texts = json.loads(await request.content.read())["input"]
        texts = [texts] if isinstance(texts, str) else texts
        self.embedded += texts
        data = [{"index": n, "embedding": word_counts(text, 64)} for n, text in enumerate(texts)]
        return web.json_response({"data": data})


def incidents(alerts):
    """By app, the statuses that each incident went through. An update is no new status."""
    found = {}
    for alert in alerts:
        if alert["status"] == "resolved" or not alert.get("update"):
            found.setdefault(alert["app"], {}).setdefault(alert["id"], []).append(alert["status"])
    return {app: list(by_id.values()) for app, by_id in found.items()}


class Deployment:
    def __init__(self, folder, cluster, models, hook, database_url, **sections):
        self.cluster, self.models, self.hook = cluster, models, hook
        self.sent = []
        """The id of each record that must get one Result."""
        self._config = write_config(
            folder,
            cluster,
            models.url,
            kafka={"start_from": "latest"},
            http={"token": TOKEN},
            review={"database_url": database_url, "memories": {"embeddings": models.embeddings}},
            alerts={
                "receivers": [{"type": "webhook", "url": hook.url}],
                "low_quality": {"max_fail_rate": 1},
            },
            **sections,
        )
        cluster.create()

    @contextmanager
    def running(self, program):
        """Run a worker. The commands and API calls below then go to this program."""
        self._program = program
        with Worker(self._config, "score", "watch", "review", program=program) as self.worker:
            yield
            self.wait_until_all_is_read()
            self.worker.stop()
        complaints = re.findall(
            '.*(?:can\'t be read|not a [A-Z]|damaged|"error").*', self.worker.log
        )
        assert complaints == []

    def command(self, *arguments):
        """Run a command that must succeed, and return its stdout."""
        done = subprocess.run(
            [*self._program, *arguments],
            cwd=self._config.parent,
            env=clean_environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def api(self, path, body=None):
        """Return the answer, or None for what is not stored yet."""
        status, text = self.worker.get(f"/v1/{path}", body, TOKEN)
        if status == 404:
            return None
        assert 200 <= status < 300, (path, status, text)
        return json.loads(text)

    # Traffic

    def log(self, *records):
        """Log these records, each with an id of its own unless it has one."""
        numbered = [{"id": f"r-{n}"} | each for n, each in enumerate(records, len(self.sent))]
        self.cluster.send(numbered)
        self.sent += [each["id"] for each in numbered]

    def log_outputs(self, count, one_failure_in, *apps):
        records = []
        for turn in range(count):
            for app in apps:
                question = f"How do I return kettle {len(self.sent) + len(records)}?"
                output = "Fine." if turn % one_failure_in else "BAD."
                records.append({"app": app, "input": question, "output": output})
        self.log(*records)

    def send(self, count, one_failure_in, *apps):
        """Log `count` outputs of each app, all different, and wait for their results."""
        self.log_outputs(count, one_failure_in, *apps)
        self.wait_for_results()

    def wait_for_results(self):
        wait_for(lambda: len(self.cluster.messages("results")) >= len(self.sent))

    def results(self, app):
        return [each for each in self.cluster.read("results") if each["record"]["app"] == app]

    def wait_until_all_is_read(self):
        self.wait_for_results()
        self._wait_until_read("watch", "results")
        self._wait_until_read("review", "results")

    def _wait_until_read(self, role, name):
        group, topic = f"{self.cluster.prefix}.{role}", self.cluster.topic(name)
        count = len(self.cluster.messages(name))
        wait_for(lambda: sum(self.cluster.committed(group, topic).values()) >= count)

    # Alerts

    def wait_for_incidents(self, **expected):
        """Wait until the alerts topic holds just these."""
        _wait_until_equal(lambda: incidents(self.cluster.read("alerts")), expected)

    def wait_for_pages(self, **expected):
        """Wait until the receiver has been sent just these."""
        _wait_until_equal(lambda: incidents(self.hook.alerts), expected)

    # Reviews and memories

    def review(self, app, lesson):
        """Review one of the app's failures. Return its trace once it has a memory."""
        path = f"traces/{self._failure_of(app)['id']}"
        wait_for(lambda: self.api(path))
        self.api(f"{path}/review", {"result": "fail", "feedback_text": lesson, "reviewer": "ada"})
        wait_for(lambda: self.api(path)["created_memory_id"] in self._recall(app))
        return self.api(path)

    def assert_kept(self, trace, app, lesson):
        now = self.api(f"traces/{trace['id']}")
        assert trace["review"].items() <= now["review"].items()
        assert now["created_memory_id"] == trace["created_memory_id"]
        ((memory_id, memory),) = wait_for(lambda: self._recall(app)).items()
        assert memory_id == trace["created_memory_id"] and lesson in memory["text"]
        assert self.models.embedded.count(self._failure_of(app)["record"]["input"]) == 1

    def stored(self, query=""):
        """Return every stored result that fits the query."""
        page = self.api(f"results?limit=1000&{query}")
        found = page["results"]
        while page["next_cursor"]:
            page = self.api(f"results?limit=1000&cursor={page['next_cursor']}&{query}")
            found += page["results"]
        return found

    def _recall(self, app):
        found = self.api("memories/augment", {"task": "How do I return it?", "app": app})
        return {memory["id"]: memory for memory in found["memories"]}

    def _failure_of(self, app):
        return next(each for each in self.results(app) if each["score"] == 0)


def _wait_until_equal(look, expected):
    with suppress(AssertionError):  # The comparison below says more than a timeout.
        wait_for(lambda: look() == expected)
    assert look() == expected
