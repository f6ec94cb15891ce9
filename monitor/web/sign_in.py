"""The routes that need no sign-in or that change it: static files, signing in and signing out."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse

from monitor.common.text import one_line
from monitor.reporting.rendering import TEMPLATES
from monitor.reviewing import queue
from monitor.store import sign_outs
from monitor.web.logins import COOKIE, LIFETIME_SECONDS, SCRIPT, Login
from monitor.web.pages import HERE, Pages, go, link, own_address, render

StaticFile = Literal["base.css", "desk.css", "record.css", "desk.js", "icon.svg"]


def sign_in_router(pages: Pages) -> APIRouter:
    router = pages.router()
    database = pages.backend.reviewing.database

    @router.get("/static/{name}")
    async def static(name: StaticFile) -> Response:
        folder = TEMPLATES if name == "base.css" else HERE / "static"
        return FileResponse(folder / name, headers={"Cache-Control": "no-cache"})

    @router.get("/sign-in")
    async def sign_in_page(next: str = "") -> Response:
        return render("sign_in.html", next=next, name="", wrong=False)

    @router.post("/sign-in")
    async def sign_in(request: Request) -> Response:
        form = await pages.any_form(request)
        name = one_line(form.get("name", ""), 60)
        back = form.get("next", "")
        if not (cookie := pages.logins.sign_in(form.get("token", ""), name)):
            return render("sign_in.html", 401, next=back, name=name, wrong=True)
        response = go(own_address(back) or link())
        secure = request.url.scheme == "https" or request.headers.get("origin", "")[:6] == "https:"
        # Lax, not Strict, so that a link in an alert arrives signed in.
        response.set_cookie(
            COOKIE, cookie, LIFETIME_SECONDS, path="/review", secure=secure, httponly=True
        )
        return response

    @router.post("/sign-out", dependencies=[Depends(pages.own_form)])
    async def sign_out(login: Annotated[Login, Depends(pages.signed_in)]) -> Response:
        if login.id != SCRIPT:
            await database.write(sign_outs.sign_out, login.id, time.time() + LIFETIME_SECONDS)
        await database.write(queue.release, login.id)
        response = go(link("/sign-in"))
        response.delete_cookie(COOKIE, path="/review")
        return response

    return router
