"""Langfuse's scores, one to a request, since only its newest servers take a list."""

import base64
from collections.abc import Iterator, Sequence
from typing import Literal

import orjson
from pydantic import Field, SecretStr

from monitor.notifying.exporters.base import FINAL, Evaluation, Exporter
from monitor.notifying.post import Post
from monitor.notifying.receivers.base import ReceiverName, Url


class LangfuseExporter(Exporter):
    type: Literal["langfuse"] = "langfuse"
    """Adds a score to an observation, a trace or a session in Langfuse."""
    name: ReceiverName = "langfuse"
    """The name that is used for its consumer group and in its metrics."""
    endpoint: Url = SecretStr("https://cloud.langfuse.com")
    """The server's address. Default: Langfuse Cloud in the EU."""
    public_key: str = Field(min_length=1)
    """The project's public key."""
    secret_key: SecretStr = Field(min_length=1)
    """The project's secret key."""

    def build(self, evaluations: Sequence[Evaluation]) -> Iterator[tuple[Post, int]]:
        pair = f"{self.public_key.strip()}:{self.secret_key.get_secret_value().strip()}"
        signed = {"Authorization": SecretStr(f"Basic {base64.b64encode(pair.encode()).decode()}")}
        url = self.url("/api/public/scores")
        headers = self.headers | signed
        for each in evaluations:
            if each.trace_id:  # A trace and a session together are refused.
                target = {"traceId": each.trace_id, "observationId": each.span_id}
            elif session_id := each.result.record.session_id:
                target = {"sessionId": session_id}
            else:
                continue
            score = target | {
                "id": each.id,
                "name": each.name,
                "value": each.score or 0.0,  # Only a failed check leaves a Result with no score.
                "dataType": "NUMERIC",
                "comment": each.explanation,
                "metadata": {
                    "review_result": each.result.review_result,
                    "result_id": each.result.id,
                },
            }
            body = orjson.dumps({key: value for key, value in score.items() if value is not None})
            yield Post(url, body, FINAL, headers), 1
