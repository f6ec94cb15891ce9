"""One set of topics and one database, which the release and today's code can both run on."""

import json
import re
import zlib
from collections import Counter
from contextlib import contextmanager, suppress

from aiohttp import web

from tests.support.basics import wait_for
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

    async def _answer(self, request):
        if request.path != "/v1/embeddings":
            return await super()._answer(request)
        texts = json.loads(await request.content.read())["input"]
        data = []
        for index, text in enumerate([texts] if isinstance(texts, str) else texts):
            self.embedded.append(text)
            words = Counter(zlib.crc32(word.encode()) % 64 for word in re.findall(r"\w+", text))
            data.append({"index": index, "embedding": [float(words[n]) for n in range(64)]})
        return web.json_response({"data": data})


class Deployment:
    def __init__(self, folder, cluster, models, hook, partitions=1):
        self.cluster, self.models, self.hook = cluster, models, hook
        self.sent = 0
        embeddings = {"kind": "openai", "model": "words", "base_url": models.url, "api_key": "k"}
        self._config = write_config(
            folder,
            cluster,
            models.url,
            kafka={"results_partitions": partitions},
            http={"token": TOKEN},
            review={"memories": {"embeddings": embeddings}},
            alerts={
                "receivers": [{"type": "webhook", "url": hook.url}],
                "low_quality": {"max_fail_rate": 1},
            },
        )
        cluster.create(partitions=partitions)

    @contextmanager
    def running(self, program):
        """Run a worker. The API calls below go to the one that was started last."""
        with Worker(self._config, "score", "watch", "review", program=program) as worker:
            self.worker = worker
            yield worker
            self.wait_until_all_is_read()
            worker.stop()
        assert not re.search("can't be read|not a [A-Z]", worker.log)
        assert self.models.count == len(self.cluster.messages("results")) == self.sent

    def wait_until_all_is_read(self):
        self._wait_until_read("watch", "results")
        self._wait_until_read("review", "results")
        self._wait_until_read("webhook", "alerts")

    def send(self, count, one_failure_in, *apps):
        """Log `count` outputs of each app, all different, and wait for their results."""
        records = [
            {
                "id": f"r-{number}",
                "app": app,
                "input": f"How do I return kettle {number}?",
                "output": "Fine." if turn % one_failure_in else "BAD.",
            }
            for number, (turn, app) in enumerate(
                ((turn, app) for turn in range(count) for app in apps), self.sent
            )
        ]
        self.cluster.send(records)
        self.sent += len(records)
        wait_for(lambda: len(self.cluster.messages("results")) >= self.sent)

    def wait_for_incidents(self, **expected):
        """Wait until the alerts topic holds just these: by app, each incident's statuses."""
        with suppress(AssertionError):  # The comparison below says more than a timeout.
            wait_for(lambda: self.incidents(self.cluster.read("alerts")) == expected)
        assert self.incidents(self.cluster.read("alerts")) == expected

    def incidents(self, alerts):
        found = {}
        for alert in alerts:
            found.setdefault(alert["app"], {}).setdefault(alert["id"], []).append(alert["status"])
        return {app: list(by_id.values()) for app, by_id in found.items()}

    def api(self, path, body=None):
        status, text = self.worker.get(f"/v1/{path}", body, TOKEN)
        return json.loads(text) if status == 200 else None

    def review(self, app, lesson):
        """Review one of the app's failures. Return its trace once it has a memory."""
        path = f"traces/{self._failure_of(app)['id']}"
        wait_for(lambda: self.api(path))
        self.api(f"{path}/review", {"result": "fail", "feedback_text": lesson, "reviewer": "ada"})
        wait_for(lambda: self.api(path)["created_memory_id"] in self.recall(app))
        return self.api(path)

    def recall(self, app):
        found = self.api("memories/augment", {"task": "How do I return it?", "app": app})
        return [memory["id"] for memory in found["memories"]]

    def assert_kept(self, trace, app):
        now = self.api(f"traces/{trace['id']}")
        assert trace["review"].items() <= now["review"].items()
        assert wait_for(lambda: self.recall(app)) == [trace["created_memory_id"]]
        assert self.models.embedded.count(self._failure_of(app)["record"]["input"]) == 1

    def _failure_of(self, app):
        results = self.cluster.read("results")
        return next(r for r in results if (r["record"]["app"], r["score"]) == (app, 0))

    def _wait_until_read(self, role, name):
        group, topic = f"{self.cluster.prefix}.{role}", self.cluster.topic(name)
        count = len(self.cluster.messages(name))
        wait_for(lambda: sum(self.cluster.committed(group, topic).values()) >= count)
