"""The lifecycle that every role follows, and what the worker gives it."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from typing import Any, TypeVar, cast

from fastapi import APIRouter

from monitor.config.sections import Config
from monitor.kafka.bus import Bus
from monitor.kafka.consumer import Consumer
from monitor.kafka.partition import Handler
from monitor.state.topic import StateTopic

AnyRole = TypeVar("AnyRole", bound="Role")


class Role:
    """One job of a worker. The runtime takes every role through the same steps.

    1. Build. `__init__` checks the config, asks the context for what it needs, and declares its
       consumers with `context.consume`.
    2. Start. `start` opens connections and files. Kafka is not connected yet, so a mistake in the
       config is reported even while the broker is down.
    3. Work. The consumers, the routes and `run` go on side by side.
    4. Stop taking work. `context.stop` is set. Consumers hand over no more messages, and the role
       must start nothing new either.
    5. Drain. Consumers finish and commit what they began, while `drain` does the same for the
       role's other work. Then `run` is cancelled, and what `start` opened is closed.
    """

    sections: tuple[str, ...] = ()
    """The config sections that it uses. A `${VAR}` in them must be set."""

    def __init__(self, context: "RoleContext") -> None:
        self.context = context
        self.config = context.config

    async def start(self, resources: AsyncExitStack) -> None:
        """Open what the role needs, on `resources`."""

    def routes(self) -> Sequence[APIRouter]:
        """Return the HTTP routes to serve, once the role has started."""
        return ()

    async def run(self) -> None:
        """Do the work that no message sets off, until cancelled."""

    async def drain(self) -> None:
        """Finish the work in flight that no consumer holds."""

    def update_metrics(self) -> None:
        """Set the gauges that are worked out afresh for each scrape."""


class RoleContext:
    """What the roles of one process share."""

    def __init__(self, config: Config, names: Collection[str], stop: asyncio.Event) -> None:
        self.config = config
        self.names = names
        self.stop = stop
        self.token = config.http.token.get_secret_value() if config.http.token else None
        self.bus = Bus(config.kafka)
        self.state = StateTopic(self.bus)
        self.consumers: dict[str | None, Consumer] = {}
        self.roles: dict[type[Role], Role] = {}

    def require(self, role: type[AnyRole]) -> AnyRole:
        """Return the process's one instance of a role, and build it if this is its first use.

        A role starts after those that it requires, whatever the order on the command line.
        """
        if role not in self.roles:
            self.roles[role] = role(self)
        return cast(AnyRole, self.roles[role])

    def consume(
        self, name: str | None, topics: Sequence[str], handler: Handler, **options: Any
    ) -> Consumer:
        """Declare a consumer in the group `group_id.name`. `handler` runs for each partition."""
        self.consumers[name] = Consumer(self.bus, name, topics, handler, **options)
        return self.consumers[name]
