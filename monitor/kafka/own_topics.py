"""Creates one of our own topics, with the best settings that the cluster allows."""

from typing import Any

from aiokafka import errors
from aiokafka.admin import NewTopic

from monitor.common.logging import log
from monitor.common.text import one_line
from monitor.kafka.settings import KafkaSettings

_HOUR_MS = 3_600_000
_BROKERS_DEFAULT = -1
_COMPACT = {"cleanup.policy": "compact"}


def _kept_for(*days: int) -> list[dict[str, Any]]:
    return [*({"retention.ms": each * 24 * _HOUR_MS} for each in days), {}]


# Each topic's settings, best first. Managed services refuse small segments and long retention.
_CONFIGS: dict[str, list[dict[str, Any]]] = {
    # Only closed segments are compacted, and every start reads this topic whole.
    "state": [
        _COMPACT | {"segment.bytes": 16 << 20, "segment.ms": _HOUR_MS},
        _COMPACT | {"segment.ms": _HOUR_MS},
        _COMPACT | {"segment.ms": 4 * _HOUR_MS},
        _COMPACT,
    ],
    # What is firing is read from here, so it must outlast any incident.
    "alerts": _kept_for(365, 90, 7),
    "dead-letters": _kept_for(30, 7),
}
_DONE = (errors.NoError, errors.TopicAlreadyExistsError)
_SETTING_REFUSED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


async def create_topic(
    admin: Any, settings: KafkaSettings, name: str, *, dry_run: bool = False
) -> str | None:
    """Create the topic `PREFIX.name`. Return None, or why the cluster refuses and what to do."""
    topic = f"{settings.topic_prefix}.{name}"
    configs = _CONFIGS.get(name, [{}])
    new = NewTopic(topic, settings.results_partitions if name == "results" else 1, 1)
    refusals: list[tuple[type[Exception], str]] = []
    # Never just as many as are up: a topic made while two are down would keep one copy for good.
    wanted = [settings.replication_factor] if settings.replication_factor else None
    for new.replication_factor in wanted or (3, 2, _BROKERS_DEFAULT):
        for config in configs:
            new.topic_configs = {key: str(value) for key, value in config.items()}
            reply = await admin.create_topics([new], validate_only=dry_run)
            _, code, *said = reply.topic_errors[0]
            error = errors.for_code(code)
            reason = one_line("".join(filter(None, said)), 300)
            if error in _DONE:
                if config != configs[0] and not dry_run:
                    log.warning("created a topic with other settings", topic=topic, **config)
                return None
            if error not in _SETTING_REFUSED:
                break
        refusals.append((error, reason))
        if error not in (*_SETTING_REFUSED, errors.InvalidReplicationFactorError):
            break
    return _explain(settings, name, refusals)


def _explain(
    settings: KafkaSettings, name: str, refusals: list[tuple[type[Exception], str]]
) -> str:
    error = refusals[-1][0]
    telling = [said for kind, said in refusals if kind is error and said]
    reason = " / ".join(dict.fromkeys(telling)) or "no reason given"
    if error is errors.InvalidReplicationFactorError:
        fix = "Start the other brokers, or set kafka.replication_factor"
    elif error in _SETTING_REFUSED:
        fix = "Set kafka.replication_factor or kafka.results_partitions to suit"
    elif error in (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
        fix = f"Grant the Create and Describe ACLs on topics prefixed {settings.topic_prefix}."
    else:
        fix = "Check the cluster"
    return (
        f"Kafka refused to create {settings.topic_prefix}.{name} ({error.__name__}: {reason})."
        f" {fix}, or create it yourself{' with cleanup.policy=compact' if name == 'state' else ''}."
    )
