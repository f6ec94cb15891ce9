"""`monitor run`: takes the services through their lifecycle. It knows none of them by name."""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack

from fastapi import APIRouter
from prometheus_client import disable_created_metrics

from monitor.common.concurrency import cancel, first_error, until
from monitor.common.labels import BoundedLabel
from monitor.common.logging import log
from monitor.config.roles import DEFAULT_ROLES
from monitor.config.sections import Config
from monitor.operations.membership import Membership
from monitor.privacy.outbound import OutboundMask
from monitor.web.api.description import description_router
from monitor.web.auth import Credentials
from monitor.web.server import health_app, serving
from monitor.worker.assembly import build_services
from monitor.worker.service import WorkerContext


async def run_worker(
    config: Config,
    roles: Collection[str] = DEFAULT_ROLES,
    *,
    stop: asyncio.Event | None = None,
    ready: asyncio.Event | None = None,
) -> None:
    """Run the roles until `stop`, and then drain them. A broker that is down is waited for."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    BoundedLabel.mask_with(OutboundMask(config.privacy.patterns).name)
    context = WorkerContext(config, stop or asyncio.Event())
    with first_error():
        # The server closes first, so that no request meets a closed database or client.
        async with AsyncExitStack() as resources, AsyncExitStack() as server:
            worker = Worker(context, roles)
            await until(context.stop, worker.start(resources, server))
            if not context.stop.is_set():
                await worker.run(ready or asyncio.Event())
    log.info("stopped")


class Worker:
    def __init__(self, context: WorkerContext, roles: Collection[str]) -> None:
        self._context = context
        self._roles = roles
        self._services = build_services(context, roles)
        self._consumers = context.consumers
        self._membership = Membership(context.bus, context.state, context.config, roles)
        self._stop = context.stop
        self._running = False
        self._was_ready = False

    async def start(self, resources: AsyncExitStack, server: AsyncExitStack) -> None:
        """Serve the health checks first, since a service may take minutes to load its model."""
        context = self._context
        app = health_app(self._not_alive, self._not_ready, self._update_metrics)
        await server.enter_async_context(serving(app, context.config.http))
        routers: list[APIRouter] = []
        for service in self._services:
            await service.start(resources)
            routers += service.routes()
        if context.config.http.has_sign_in:
            routers.append(description_router(tuple(routers), Credentials(context.config.http)))
        for router in routers:
            app.include_router(router)
        log.info("starting", roles=sorted(self._roles), port=context.config.http.port)
        await resources.enter_async_context(context.bus)
        await context.bus.create_own_topics()

    async def run(self, ready: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._context.state.follow())
            await until(self._stop, self._join())
            if not self._stop.is_set():
                await self._work(tasks, ready)
            await cancel(following)

    async def _join(self) -> None:
        await self._context.state.caught_up.wait()
        await self._membership.join()

    async def _work(self, tasks: asyncio.TaskGroup, ready: asyncio.Event) -> None:
        background = [tasks.create_task(service.run()) for service in self._services]
        background.append(tasks.create_task(self._membership.keep()))
        background.append(tasks.create_task(self._context.state.keep_deleting_expired()))
        background.append(tasks.create_task(self._announce(ready)))
        draining = [tasks.create_task(consumer.run(self._stop)) for consumer in self._consumers]
        self._running = True
        await self._stop.wait()
        log.info("draining")
        draining += [tasks.create_task(service.drain()) for service in self._services]
        await asyncio.wait(draining)
        await cancel(*background)

    async def _announce(self, ready: asyncio.Event) -> None:
        for consumer in self._consumers:
            await consumer.ready.wait()
        self._was_ready = True
        ready.set()
        log.info("ready")

    def _update_metrics(self) -> None:
        for service in self._services:
            service.update_metrics()

    def _not_alive(self) -> str | None:
        for consumer in self._consumers:
            if not consumer.alive:
                return f"{consumer.group} has stopped polling"
        return None

    def _not_ready(self) -> str | None:
        if self._stop.is_set():
            return "draining"
        if self._was_ready and set(self._roles) == {"review"}:
            return None  # The pages work without Kafka, and a Service would drop an unready pod.
        if self._context.bus.problem:
            return self._context.bus.problem
        for consumer in self._consumers:
            if not consumer.ready.is_set():
                return f"joining {consumer.group}"
        return None if self._running else "starting"
