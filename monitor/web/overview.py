"""The Overview, which is the home page."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from sqlalchemy import Connection

from monitor.reporting.overview import AppOverview, overview
from monitor.reporting.timeline import Period, round_up
from monitor.store import incidents, index
from monitor.store.facets import DAY, HOUR
from monitor.store.rollups import StoredTotals
from monitor.web.logins import Login
from monitor.web.pages import Pages, go, link, page_for

RANGES = {"3h": 3 * HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
_APPS_AT_ONCE = 4


def overview_router(pages: Pages) -> APIRouter:
    router = pages.router()
    reviewing = pages.backend.reviewing
    Viewer = Annotated[Login, Depends(pages.signed_in)]

    @router.get("/overview")
    async def overview_page(login: Viewer, app: str = "", range: str = "") -> Response:
        range = range or await reviewing.database.read(_usual_range)
        if range not in RANGES:
            problem = f"range must be one of {', '.join(RANGES)}."
            return page_for(login, "problem", 422, problem=problem)
        until = round_up(time.time(), HOUR)
        apps, views = await reviewing.database.read(
            _load, app, Period(until - RANGES[range], until)
        )
        return page_for(
            login,
            "overview",
            apps=apps,
            views=views,
            app=app,
            chosen=range,
            ranges=RANGES,
            sample_rate=pages.backend.sample_rate,
            corrected=reviewing.corrected,
            firing=await reviewing.database.read(incidents.listed, status="firing", limit=10),
            backlog=await reviewing.database.read(index.backlog_size),
        )

    return router


def home_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    async def home() -> Response:
        return go(link("/overview"))

    return router


def _usual_range(db: Connection) -> str:
    """Show a week, unless there is only a day or so of results, which would be lost in it."""
    now = time.time()
    totals = StoredTotals(db)
    is_new = totals.apps(now - HOUR, now) and not totals.apps(now - 7 * DAY, now - 2 * DAY)
    return "24h" if is_new else "7d"


def _load(db: Connection, app: str, period: Period) -> tuple[list[str], list[AppOverview]]:
    totals = StoredTotals(db)
    views = []
    apps = totals.apps(period.since, period.until)
    for name in [app] if app else apps[:_APPS_AT_ONCE]:
        known = incidents.around(db, name, period.since, period.until)
        views.append(overview(totals, name, period, known))
    return apps, [
        view for view in views if view.answers.now.results or view.conversations.now.results
    ]
