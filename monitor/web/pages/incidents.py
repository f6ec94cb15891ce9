"""The list of incidents, and each one's page with its examples and actions."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response
from sqlalchemy import Connection

from monitor.common.clock import utc_now
from monitor.common.storable import key
from monitor.messages import Example
from monitor.reporting.analysis import Analysis
from monitor.reporting.stored import stored_analysis
from monitor.store import incidents, search
from monitor.store.incident import ReportedIncident
from monitor.store.selection import select
from monitor.web.pages.base import Offset, Pages
from monitor.web.pages.incident_actions import ActionForm, controls_for
from monitor.web.pages.logins import Login
from monitor.web.pages.rendering import PAGE, go, link, page_for

_EXAMPLES = 5
_MISSING = (
    "No incident has this id. If an alert has just brought you here, it may still be on its way:"
    " reload in a moment."
)


@dataclass(frozen=True)
class IncidentView:
    analysis: Analysis
    examples: list[search.Hit]
    unstored: list[Example]
    """The alert's examples whose results are not in the database."""
    related: list[ReportedIncident]


def incident_router(pages: Pages) -> APIRouter:
    router = pages.router()
    database = pages.backend.reviewing.database
    actions = pages.backend.actions
    Viewer = Annotated[Login, Depends(pages.signed_in)]

    async def show(login: Login, alert_id: str, status: int = 200, problem: str = "") -> Response:
        view = await database.read(_load, alert_id)
        if not view:
            return page_for(login, "problem", 404, problem=_MISSING)
        alert = view.analysis.incident.alert
        return page_for(
            login,
            "incident",
            status,
            view=view,
            problem=problem,
            controls=await controls_for(pages.backend, alert),
        )

    @router.get("/incidents")
    async def list_page(login: Viewer, app: str = "", offset: Offset = 0) -> Response:
        rows = await database.read(incidents.listed, app=app, offset=offset, limit=PAGE + 1)
        silences = actions.silences()
        return page_for(login, "incidents", rows=rows, app=app, offset=offset, silences=silences)

    @router.get("/incidents/{alert_id:path}")
    async def incident_page(alert_id: str, login: Viewer) -> Response:
        return await show(login, alert_id)

    @router.post("/incidents/{alert_id:path}")
    async def act(alert_id: str, login: Viewer, form: Annotated[ActionForm, Form()]) -> Response:
        incident = await database.read(incidents.find, alert_id)
        if not incident:
            return page_for(login, "problem", 404, problem=_MISSING)
        if failure := await form.carry_out(actions, incident.alert):
            return await show(login, alert_id, failure.status, failure.text)
        return go(link(f"/incidents/{alert_id}"))

    return router


def _load(db: Connection, alert_id: str) -> IncidentView | None:
    incident = incidents.find(db, alert_id)
    if not incident:
        return None
    alert = incident.alert
    analysis = stored_analysis(db, incident)
    quoted = search.hits_by_id(db, [example.result_id for example in alert.examples])
    # The culprit's own failures lead, since the alert's few may be of any kind.
    leading = _newest_failures(db, analysis)[: max(2, _EXAMPLES - len(quoted))]
    examples = {hit.position: hit for hit in [*leading, *quoted]}
    stored = {key(hit.result.id) for hit in quoted}
    unstored = [example for example in alert.examples if key(example.result_id) not in stored]
    others = incidents.around(db, alert.app, incident.since, analysis.during.until)
    related = [
        each
        for each in others
        if alert.id == each.alert.related_to or alert.related_to == each.alert.id
    ]
    return IncidentView(analysis, list(examples.values()), unstored, related)


def _newest_failures(db: Connection, analysis: Analysis) -> list[search.Hit]:
    if not analysis.incident.is_about_quality:
        return []
    filters = analysis.filters | {"verdict": "fail"}
    if analysis.culprits:
        filters |= analysis.culprits[0].filters
    selection = select(filters.items(), str, utc_now())
    return search.hits(db, search.find(db, selection, _EXAMPLES))
