"""The routes that need no sign-in or that change it: static files, signing in and signing out."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from monitor.common.text import one_line
from monitor.reporting.rendering import TEMPLATES
from monitor.reviewing import queue
from monitor.store import sign_outs
from monitor.web.pages.base import Pages
from monitor.web.pages.logins import COOKIE, LIFETIME_SECONDS, SCRIPT, Login
from monitor.web.pages.rendering import HERE, go, link, own_address, render
from monitor.web.requests import Text

StaticFile = Literal["base.css", "desk.css", "record.css", "desk.js", "icon.svg"]
_LONGEST_NAME = 60


class SignInForm(BaseModel):
    token: str = ""
    name: str = ""
    next: Text = ""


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
    async def sign_in(request: Request, form: Annotated[SignInForm, Form()]) -> Response:
        name = one_line(form.name, _LONGEST_NAME)
        cookie = pages.logins.sign_in(form.token, name)
        if not cookie:
            return render("sign_in.html", 401, next=form.next, name=name, wrong=True)
        response = go(own_address(form.next) or link())
        origin = request.headers.get("origin", "")  # Behind a proxy, only this tells of TLS.
        secure = request.url.scheme == "https" or origin.startswith("https:")
        # Lax, not Strict, so that a link in an alert arrives signed in.
        response.set_cookie(
            COOKIE, cookie, LIFETIME_SECONDS, path="/review", secure=secure, httponly=True
        )
        return response

    @router.post("/sign-out")
    async def sign_out(login: Annotated[Login, Depends(pages.signed_in)]) -> Response:
        if login.id != SCRIPT:
            await database.write(sign_outs.sign_out, login.id, time.time() + LIFETIME_SECONDS)
        await database.write(queue.release, login.id)
        response = go(link("/sign-in"))
        response.delete_cookie(COOKIE, path="/review")
        return response

    return router
