"""The pages on what reviews add up to: Reviewed, Disagreements, Calibration and Memories."""

import time
from dataclasses import asdict
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from monitor.common.chunks import chunks
from monitor.common.text import clean
from monitor.reviewing import audit, disagreements, exports, reviewed
from monitor.reviewing.memory import memories
from monitor.reviewing.queue import Filters
from monitor.store.tables import items
from monitor.web.desk import Chosen
from monitor.web.logins import Login
from monitor.web.pages import PAGE, Offset, Pages, download, go, link, page_for

_EXPORTED_AT_ONCE = 200


async def _words(words: str = "") -> str:
    return str(clean(words[:200]))


Words = Annotated[str, Depends(_words)]


def review_pages_router(pages: Pages) -> APIRouter:
    router = pages.router()
    reviewing = pages.backend.reviewing
    database = reviewing.database
    days = reviewing.settings.calibration_days
    Reviewer = Annotated[Login, Depends(pages.signed_in)]
    Form = Annotated[dict[str, str], Depends(pages.own_form)]

    def page(name: str, login: Login, filters: Filters, /, **values: object) -> Response:
        return page_for(login, name, filters=asdict(filters), **values)

    @router.get("/reviewed")
    async def reviewed_page(
        login: Reviewer, filters: Chosen, words: Words, offset: Offset = 0
    ) -> Response:
        rows = await database.read(reviewed.browse, filters, words, offset, PAGE + 1)
        apps = await database.read(reviewed.apps)
        return page("reviewed", login, filters, rows=rows, apps=apps, words=words, offset=offset)

    @router.get("/export/{kind}.jsonl")
    async def export(kind: Literal["labelled", "golden"], _: Reviewer, filters: Chosen) -> Response:
        seqs = sorted(await database.read(reviewed.newest_first, *filters.on(items.c.reason)))
        labelled = exports.LabelledExport(filters, days, time.time())
        write = exports.golden_lines if kind == "golden" else labelled.lines
        lines = (await database.read(write, batch) for batch in chunks(seqs, _EXPORTED_AT_ONCE))
        return download(f"{kind}.jsonl", lines)

    @router.get("/disagreements")
    async def disagreements_page(
        login: Reviewer, filters: Chosen, kind: str = "", offset: Offset = 0
    ) -> Response:
        kind = clean(kind)
        found = await database.read(disagreements.find, filters, kind, offset, PAGE + 1)
        apps = await database.read(reviewed.apps)
        values = {"found": found, "apps": apps, "kind": kind, "offset": offset}
        return page("disagreements", login, filters, **values)

    @router.get("/calibration")
    async def calibration_page(login: Reviewer, filters: Chosen) -> Response:
        now = time.time()
        apps = await database.read(audit.apps, days, now)
        labelled = await database.read(audit.labelled_apps, days, now)
        app = filters.app or next(iter(labelled + apps), memories.NO_APP)
        found = await database.read(audit.calibration, app, days, now)
        return page("calibration", login, filters, found=found, app=app, apps=apps, days=days)

    @router.get("/memories")
    async def memories_page(
        login: Reviewer, filters: Chosen, words: Words, offset: Offset = 0
    ) -> Response:
        rows, apps = await database.read(memories.browse, filters.app, words, offset, PAGE + 1)
        if offset and not rows:  # As after deleting the only memory on the last page.
            start = offset - PAGE if offset > PAGE else 0
            if (await database.read(memories.browse, filters.app, words, start, 1))[0] or not start:
                return go(link("/memories", app=filters.app, words=words, offset=start))
        return page("memories", login, filters, rows=rows, apps=apps, words=words, offset=offset)

    @router.post("/memories/delete")
    async def delete_memory(filters: Chosen, form: Form, offset: Offset = 0) -> Response:
        await database.write(memories.delete, form.get("memory", ""))
        return go(link("/memories", app=filters.app, words=form.get("words"), offset=offset))

    return router
