"""The review desk: the queue, one item, and the forms that answer it."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Response

from monitor.common.text import clean
from monitor.reviewing import queue
from monitor.reviewing.queue import PERIODS, Filters
from monitor.reviewing.verdicts import AnsweredMeanwhile
from monitor.web.logins import SCRIPT, Login
from monitor.web.pages import PAGE, Offset, Pages, go, link, own_address, page_for
from monitor.web.requests import LONGEST_FEEDBACK


async def _filters(app: str = "", model: str = "", verdict: str = "", since: str = "") -> Filters:
    if since and since not in PERIODS:
        raise HTTPException(422, f"since: choose one of {', '.join(PERIODS)}.")
    return Filters(*clean([app, model, verdict, since]))


Chosen = Annotated[Filters, Depends(_filters)]


def desk_router(pages: Pages) -> APIRouter:
    router = pages.router()
    reviewing = pages.backend.reviewing
    database = reviewing.database
    settings = reviewing.settings
    Reviewer = Annotated[Login, Depends(pages.signed_in)]
    Form = Annotated[dict[str, str], Depends(pages.own_form)]

    async def page(
        name: str, login: Login, filters: Filters, status: int = 200, /, **values: object
    ) -> Response:
        last = await database.read(queue.last_review, login.id)
        return page_for(login, name, status, filters=asdict(filters), last=last, **values)

    async def show_item(
        item_id: str, login: Login, filters: Filters, status: int = 200, /, **values: object
    ) -> Response:
        minutes = 0 if login.id == SCRIPT else settings.hold_minutes
        if not (view := await database.write(queue.open_item, login.id, item_id, minutes)):
            return await page("missing", login, filters, 404)
        usual: dict[str, object] = {"view": view, "draft": view.draft, "doubt": None}
        return await page("item", login, filters, status, **usual | values)

    async def go_to_next(login: Login, filters: Filters) -> Response:
        item_id = await database.write(queue.take_next, login.id, filters, settings.hold_minutes)
        return go(link("" if item_id is None else f"/items/{item_id}", **asdict(filters)))

    @router.get("")
    async def queue_page(login: Reviewer, filters: Chosen, offset: Offset = 0) -> Response:
        if await database.read(queue.holds_any, login.id):
            await database.write(queue.release, login.id)
        rows = await database.read(queue.waiting, login.id, filters, offset, PAGE + 1)
        counts = await reviewing.queue_counts()
        facets = await database.read(queue.facets, counts, login.id, filters)
        values = {"rows": rows, "facets": facets, "offset": offset, "periods": PERIODS}
        return await page("queue", login, filters, in_all=counts.total(), **values)

    @router.post("/next")
    async def start(login: Reviewer, filters: Chosen, _: Form) -> Response:
        return await go_to_next(login, filters)

    @router.get("/items/{item_id:path}")
    async def item_page(
        item_id: str, login: Reviewer, filters: Chosen, back: str = "", blind: bool = False
    ) -> Response:
        if not blind:  # The queue's own links ask for it. An alert's link does not.
            await database.write(queue.reveal_if_cited, login.id, item_id)
        return await show_item(item_id, login, filters, back=own_address(back))

    @router.post("/items/{item_id:path}")
    async def answer(item_id: str, login: Reviewer, filters: Chosen, form: Form) -> Response:
        feedback = form.get("feedback_text", "").replace("\r\n", "\n").strip()[:LONGEST_FEEDBACK]
        back = own_address(form.get("back", ""))

        async def ask_again(doubt: str | None, status: int = 200) -> Response:
            values = {"draft": feedback, "doubt": doubt, "back": back}
            return await show_item(item_id, login, filters, status, **values)

        match form.get("result"):
            case "pass" | "fail" as result:
                if form.get("doubt") != "feedback" and await database.read(
                    queue.was_written_against, item_id, result, feedback
                ):
                    return await ask_again("feedback")
                seen = form["seen"].removeprefix("review-") if "seen" in form else None
                try:
                    await reviewing.review(item_id, result, feedback, login.name, login.id, seen)
                except AnsweredMeanwhile:
                    return await ask_again("answered", 409)
            case "skip":
                await database.write(queue.skip, login.id, item_id)
            case "reveal":
                await database.write(queue.reveal, login.id, item_id)
                return await ask_again(None)
            case _:
                raise HTTPException(422, "result: choose pass, fail or skip.")
        return go(back) if back else await go_to_next(login, filters)

    @router.post("/undo")
    async def undo(login: Reviewer, filters: Chosen, form: Form) -> Response:
        item_id = await reviewing.undo(form.get("review", ""), login.id)
        return go(link("" if item_id is None else f"/items/{item_id}", **asdict(filters)))

    return router
