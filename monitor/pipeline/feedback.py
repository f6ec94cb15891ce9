"""Publishes the users' feedback that the input topics carry, for the review role to store."""

import asyncio
from collections.abc import Sequence

from monitor.common import metrics
from monitor.errors import RecordError
from monitor.kafka.bus import Bus, TopicRefused
from monitor.messages import Feedback
from monitor.privacy.redaction import Redactor


async def publish_feedback(
    bus: Bus, redactor: Redactor, events: Sequence[Feedback]
) -> RecordError | None:
    """Redact, publish and count feedback. Returns the error for a dead letter if Kafka refuses."""
    stored = [redactor.feedback_for_storage(event) for event in events]
    try:
        await asyncio.gather(*(bus.publish("feedback", each, each.id) for each in stored))
    except TopicRefused as refusal:
        return RecordError(
            "no_feedback_topic", f"{refusal} Then run `monitor replay --dead-letters`."
        )
    for each in stored:
        metrics.user_feedback.labels(metrics.app_label(each.app), each.rating).inc()
    return None
