"""The list of incidents, and each one's page with its examples and actions."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from sqlalchemy import Connection

from monitor.common.clock import utc_now
from monitor.common.storable import key
from monitor.errors import MonitorError, UsageError
from monitor.messages import Example
from monitor.reporting.analysis import Analysis
from monitor.reporting.stored import stored_analysis
from monitor.store import incidents, search
from monitor.store.incident import ReportedIncident
from monitor.store.selection import select
from monitor.web.logins import Login
from monitor.web.pages import PAGE, Offset, Pages, go, link, page_for

SILENCES = {"30": "30 minutes", "120": "2 hours", "480": "8 hours", "1440": "1 day"}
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
    Form = Annotated[dict[str, str], Depends(pages.own_form)]

    async def show(login: Login, alert_id: str, status: int = 200, problem: str = "") -> Response:
        if not (view := await database.read(_load, alert_id)):
            return page_for(login, "problem", 404, problem=_MISSING)
        alert = view.analysis.incident.alert
        values = {"accepted": actions.is_accepted(alert), "silence": actions.silence_of(alert)}
        return page_for(
            login, "incident", status, view=view, problem=problem, silences=SILENCES, **values
        )

    @router.get("/incidents")
    async def list_page(login: Viewer, app: str = "", offset: Offset = 0) -> Response:
        rows = await database.read(incidents.listed, app=app, offset=offset, limit=PAGE + 1)
        return page_for(login, "incidents", rows=rows, app=app, offset=offset)

    @router.get("/incidents/{alert_id:path}")
    async def incident_page(alert_id: str, login: Viewer) -> Response:
        return await show(login, alert_id)

    @router.post("/incidents/{alert_id:path}")
    async def act(alert_id: str, login: Viewer, form: Form) -> Response:
        if not (incident := await database.read(incidents.find, alert_id)):
            return page_for(login, "problem", 404, problem=_MISSING)
        try:
            match form.get("action"):
                case "accept":
                    await actions.accept(incident.alert)
                case "silence" if form.get("minutes") in SILENCES:
                    await actions.silence(incident.alert, timedelta(minutes=int(form["minutes"])))
                case "unsilence":
                    await actions.unsilence(incident.alert)
                case _:
                    raise UsageError("Choose accept, unsilence, or silence with its minutes.")
        except MonitorError as error:
            return await show(
                login, alert_id, 422 if isinstance(error, UsageError) else 503, str(error)
            )
        return go(link(f"/incidents/{alert_id}"))

    return router


def _load(db: Connection, alert_id: str) -> IncidentView | None:
    if not (incident := incidents.find(db, alert_id)):
        return None
    alert = incident.alert
    analysis = stored_analysis(db, incident)
    others = incidents.around(db, alert.app, incident.since, analysis.during.until)
    quoted = search.hits_by_id(db, [example.result_id for example in alert.examples])
    stored = {key(hit.result.id) for hit in quoted}
    examples = {hit.position: hit for hit in quoted}
    if incident.is_about_quality:
        filters = analysis.filters | {"verdict": "fail"}
        filters |= analysis.culprits[0].filters if analysis.culprits else {}
        newest = search.find(db, select(filters.items(), str, utc_now()), _EXAMPLES)
        # The culprit's own failures lead, since the alert's few may be of any kind.
        first = {hit.position: hit for hit in search.hits(db, newest)}
        examples = dict(list(first.items())[: max(2, _EXAMPLES - len(quoted))]) | examples
    related = [
        each
        for each in others
        if alert.id == each.alert.related_to or alert.related_to == each.alert.id
    ]
    unstored = [example for example in alert.examples if key(example.result_id) not in stored]
    return IncidentView(analysis, list(examples.values()), unstored, related)
