"""What every page shares: templates, links, the sign-in check and forms."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from monitor.common.text import clean, whole_characters
from monitor.reporting.rendering import environment
from monitor.store.facets import DAY, HOUR, MINUTE
from monitor.store.sign_outs import is_signed_out
from monitor.web import record_view
from monitor.web.auth import same_secret
from monitor.web.backend import Backend
from monitor.web.logins import Login, Logins, from_another_site
from monitor.web.requests import LONGEST_FEEDBACK, Route, read_body

PAGE = 50
Offset = Annotated[int, Query(ge=0, le=10**9)]
HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def link(path: str = "", /, **query: object) -> str:
    """Make a page's address. An empty value is left out, and a list repeats its name."""
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True, safe=":")
    return f"/review{quote(path)}{'?' if given else ''}{given}"


def own_address(address: str) -> str:
    """Return an address that a request asks to go on to, or "" unless it is one of these pages."""
    return address if address.startswith(("/review/", "/review?")) else ""


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


_TEMPLATES = environment(link, HERE / "templates")
_TEMPLATES.globals |= {"PAGE": PAGE, "LONGEST_FEEDBACK": LONGEST_FEEDBACK}
_TEMPLATES.globals |= {
    "steps": record_view.steps,
    "opening_request": record_view.opening_request,
    "calls_of_output": record_view.calls_of_output,
}
_TEMPLATES.filters |= {
    "ago": _ago,
    "markdown": record_view.markdown,
    "tool_data": record_view.tool_data,
    "is_formatted": record_view.is_formatted,
}


def render(template: str, status: int = 200, /, **values: object) -> Response:
    text = _TEMPLATES.get_template(template).render(values)
    return HTMLResponse(whole_characters(text), status, _HEADERS)


def page_for(login: Login, name: str, status: int = 200, /, **values: object) -> Response:
    """Render a page with the navigation bar."""
    usual: dict[str, object] = {"page": name, "login": login, "filters": {}, "last": None}
    return render(f"{name}.html", status, **(usual | values))


def go(address: str) -> Response:
    return RedirectResponse(address, 303, _HEADERS)


def download(name: str, lines: AsyncIterator[str]) -> Response:
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(lines, headers=headers, media_type="application/jsonl")


class PageRoute(Route):
    """Shows an error as a page, with what the reviewer had typed, where the API would give JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def show_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as invalid:
                name = invalid.errors()[0]["loc"][-1]
                error = HTTPException(
                    422, f"The address has a wrong value for {name}. Correct it, or leave it out."
                )
            except HTTPException as raised:
                if raised.status_code < 400:
                    raise
                error = raised
            address = _address(request)
            form = getattr(request.state, "form", {})
            can_repeat = error.status_code == 503
            has_page = "/items/" in address or (can_repeat and request.method == "GET")
            values = {"address": address, "back": address if has_page else link()}
            response = render(
                "error.html",
                error.status_code,
                problem=error.detail,
                form=form,
                can_repeat=can_repeat,
                **values,
            )
            response.headers.update(error.headers or {})
            return response

        return show_errors


def _address(request: Request) -> str:
    return f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")


class Pages:
    """Holds the dependencies of the routes under /review."""

    def __init__(self, backend: Backend, token: str) -> None:
        self.backend = backend
        self.logins = Logins(token)

    def router(self) -> APIRouter:
        return APIRouter(prefix="/review", route_class=PageRoute, include_in_schema=False)

    async def signed_in(self, request: Request) -> Login:
        if login := self.logins.of(request):
            if request.method == "POST":  # Read first, so that an outage can hand the form back.
                await self.any_form(request)
            if not await self.backend.reviewing.database.read(is_signed_out, login.id):
                return login
        # The forms of an item or an incident share its address. Others lead back to the queue.
        back = _address(request)
        has_page = request.method == "GET" or "/items/" in back or "/incidents/" in back
        location = link("/sign-in", next=back if has_page else "")
        raise HTTPException(303, "Sign in first.", {"Location": location})

    async def any_form(self, request: Request) -> dict[str, str]:
        if from_another_site(request, self.backend.reviewing.settings.public_url):
            raise HTTPException(
                403,
                "This form was sent from another site. Open the page at the worker's own address,"
                " or set review.public_url to the address that you use.",
            )
        if not hasattr(request.state, "form"):
            body = await read_body(request, 16 * LONGEST_FEEDBACK)
            request.state.form = clean(dict(parse_qsl(body.decode(errors="replace"))))
        return dict(request.state.form)

    async def own_form(self, request: Request) -> dict[str, str]:
        login, form = await self.signed_in(request), await self.any_form(request)
        if not same_secret(form.get("form_key", ""), login.form_key):
            raise HTTPException(403, "This form is from an earlier sign-in. Open the page again.")
        return form
