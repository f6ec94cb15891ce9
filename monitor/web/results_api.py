"""/v1/results, /v1/alerts and /v1/users."""

from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from monitor.common.clock import parse_moment, utc_now
from monitor.errors import UsageError
from monitor.reporting.stored import stored_analysis
from monitor.reviewing.forgetting import Forgotten, Subject
from monitor.store import incidents, search
from monitor.store.selection import select, spellings
from monitor.web.auth import bearer
from monitor.web.backend import Backend
from monitor.web.requests import Route, whole_number

_USUAL_LIMIT = 100
_LARGEST_LIMIT = 1000
_PAGING = ("limit", "cursor")
_ALERT_FILTERS = ("app", "status", "since", "until", *_PAGING)


def results_router(backend: Backend, token: str) -> APIRouter:
    router = APIRouter(prefix="/v1", dependencies=[Depends(bearer(token))], route_class=Route)
    database = backend.reviewing.database

    @router.get("/results")
    async def list_results(request: Request) -> dict[str, Any]:
        filters = [pair for pair in request.query_params.multi_items() if pair[0] not in _PAGING]
        selection = select(filters, backend.pseudonym, utc_now())
        limit, cursor = _paging(request)
        found = await database.read(search.find, selection, limit + 1, cursor)
        hits = await database.read(search.hits, found[:limit])
        return {
            "results": [
                hit.result.model_dump(mode="json") | {"user_feedback": hit.thumb} for hit in hits
            ],
            "next_cursor": str(found[limit - 1]) if len(found) > limit else None,
        }

    @router.get("/alerts")
    async def list_alerts(request: Request) -> dict[str, Any]:
        given = request.query_params
        if unknown := [name for name in given if name not in _ALERT_FILTERS]:
            raise UsageError(f"{unknown[0][:40]} is not a filter. Use {', '.join(_ALERT_FILTERS)}.")
        if (status := given.get("status", "")) not in ("", "firing", "resolved"):
            raise UsageError("status must be firing or resolved.")
        since, until = (
            parse_moment(given[name], name, utc_now()).timestamp() if given.get(name) else None
            for name in ("since", "until")
        )
        limit, offset = _paging(request)
        found = await database.read(
            incidents.listed,
            app=given.get("app", ""),
            status=status,
            since=since,
            until=until,
            offset=offset or 0,
            limit=limit + 1,
        )
        return {
            "alerts": [incident.as_alert() for incident in found[:limit]],
            "next_cursor": str((offset or 0) + limit) if len(found) > limit else None,
        }

    @router.get("/alerts/{alert_id:path}")
    async def get_alert(alert_id: str) -> dict[str, Any]:
        if not (incident := await database.read(incidents.find, alert_id)):
            raise HTTPException(404, "No alert has this id. GET /v1/alerts lists them.")
        return (await database.read(stored_analysis, incident)).as_json()

    @router.delete("/users/{user_id:path}")
    async def forget_user(user_id: str, response: Response, dry_run: bool = False) -> Forgotten:
        if not user_id.strip():
            raise UsageError("Name the user, as in DELETE /v1/users/ID.")
        subject = Subject("user", spellings(user_id.strip(), backend.pseudonym))
        report = await backend.actions.forget(subject, dry_run)
        response.status_code = 200 if report.complete else 503
        return report

    return router


def _paging(request: Request) -> tuple[int, int | None]:
    limit = whole_number(request, "limit", _LARGEST_LIMIT) or _USUAL_LIMIT
    return limit, whole_number(request, "cursor", search.LAST_POSITION)
