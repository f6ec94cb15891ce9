"""`monitor run`: takes the chosen roles through their lifecycle. It knows no role by name."""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack
from pkgutil import resolve_name

from prometheus_client import disable_created_metrics

from monitor.common.concurrency import cancel, first_error, until
from monitor.common.logging import log
from monitor.config.roles import DEFAULT_ROLES, ROLES
from monitor.config.sections import Config
from monitor.errors import require_extra
from monitor.web.server import health_app, serving
from monitor.worker.role import Role, RoleContext


def load_role(name: str) -> type[Role]:
    """Import a role. One that needs optional packages has an extra of its own name."""
    try:
        role: type[Role] = resolve_name(ROLES[name])
    except ModuleNotFoundError as missing:
        require_extra(name, missing.name or "")
        raise
    return role


async def run_worker(
    config: Config,
    roles: Collection[str] = DEFAULT_ROLES,
    *,
    stop: asyncio.Event | None = None,
    ready: asyncio.Event | None = None,
) -> None:
    """Run the roles until `stop`, and then drain them. A broker that is down is waited for."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    context = RoleContext(config, roles, stop or asyncio.Event())
    with first_error():
        async with AsyncExitStack() as resources:
            worker = Worker(context)
            await until(context.stop, worker.start(resources))
            if not context.stop.is_set():
                await worker.run(ready or asyncio.Event())
    log.info("stopped")


class Worker:
    def __init__(self, context: RoleContext) -> None:
        for name in context.names:
            context.require(load_role(name))
        self._context = context
        self._stop = context.stop
        self._roles = list(context.roles.values())
        self._consumers = list(context.consumers.values())
        self._running = False

    async def start(self, resources: AsyncExitStack) -> None:
        """Serve the health checks first, since a role may take minutes to load its model."""
        context = self._context
        app = health_app(self._not_alive, self._not_ready, self._update_metrics)
        await resources.enter_async_context(serving(app, context.config.http))
        for role in self._roles:
            await role.start(resources)
            for router in role.routes():
                app.include_router(router)
        log.info("starting", roles=sorted(context.names), port=context.config.http.port)
        await resources.enter_async_context(context.bus)
        await context.bus.create_own_topics()

    async def run(self, ready: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._context.state.follow())
            await until(self._stop, self._context.state.caught_up.wait())
            background = [tasks.create_task(role.run()) for role in self._roles]
            background.append(tasks.create_task(self._announce(ready)))
            draining = [tasks.create_task(each.run(self._stop)) for each in self._consumers]
            self._running = True
            await self._stop.wait()
            log.info("draining")
            await asyncio.wait(draining + [tasks.create_task(role.drain()) for role in self._roles])
            await cancel(*background)
            await cancel(following)

    async def _announce(self, ready: asyncio.Event) -> None:
        for consumer in self._consumers:
            await consumer.ready.wait()
        ready.set()
        log.info("ready")

    def _update_metrics(self) -> None:
        for role in self._roles:
            role.update_metrics()

    def _not_alive(self) -> str | None:
        stuck = (f"{c.group} has stopped polling" for c in self._consumers if not c.alive)
        return next(stuck, None)

    def _not_ready(self) -> str | None:
        if self._stop.is_set():
            return "draining"
        joining = (f"joining {c.group}" for c in self._consumers if not c.ready.is_set())
        return self._context.bus.problem or next(joining, None if self._running else "starting")
