"""What every route under /review shares: the sign-in, the guards on forms, and error pages."""

from collections.abc import Mapping
from typing import Annotated
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from monitor.common.text import clean
from monitor.store.sign_outs import is_signed_out
from monitor.web.auth import same_secret
from monitor.web.backend import Backend
from monitor.web.pages.logins import Login, Logins
from monitor.web.pages.rendering import link, render
from monitor.web.requests import LONGEST_FEEDBACK, BoundedRequest, Handler, Route

Offset = Annotated[int, Query(ge=0, le=10**9)]
_LARGEST_FORM = 16 * LONGEST_FEEDBACK  # In bytes, of which an escaped character takes up to 12.


class Pages:
    """Holds the dependencies of the routes under /review."""

    def __init__(self, backend: Backend, token: str) -> None:
        self.backend = backend
        self.logins = Logins(token)

    def router(self) -> APIRouter:
        public_url = self.backend.reviewing.settings.public_url

        class PageRoute(Route):
            async def respond(self, request: Request, handle: Handler) -> Response:
                return await _respond(request, handle, public_url)

        return APIRouter(prefix="/review", route_class=PageRoute, include_in_schema=False)

    async def signed_in(self, request: Request) -> Login:
        """Return who is asking. A form must also carry the key of that very sign-in."""
        login = self.logins.of(request)
        if not login or await self.backend.reviewing.database.read(is_signed_out, login.id):
            raise _sign_in_first(request)
        if request.method == "POST":
            form = await request.form()
            if not same_secret(str(form.get("form_key", "")), login.form_key):
                raise HTTPException(
                    403, "This form is from an earlier sign-in. Open the page again."
                )
        return login


async def _respond(request: Request, handle: Handler, public_url: str | None) -> Response:
    """Show an error as a page, with what the reviewer had typed, where the API would give JSON."""
    request = BoundedRequest(request, _LARGEST_FORM, "application/x-www-form-urlencoded")
    typed: Mapping[str, str] = {}
    try:
        if request.method == "POST":
            _refuse_other_sites(request, public_url)
            typed = clean(dict(await request.form()))
        return await handle(request)
    except RequestValidationError as invalid:
        return _error_page(request, HTTPException(422, _in_words(invalid)), typed)
    except AnyHTTPException as error:
        if error.status_code < 400:
            raise
        return _error_page(request, error, typed)


def _refuse_other_sites(request: Request, public_url: str | None) -> None:
    site = request.headers.get("sec-fetch-site")
    origin = request.headers.get("origin")
    if site:
        is_own = site in ("same-origin", "none")
    else:
        own_hosts = filter(None, [request.headers.get("host"), urlsplit(public_url or "").netloc])
        is_own = origin is None or origin.split("://")[-1] in own_hosts
    if not is_own:
        raise HTTPException(
            403,
            "This form was sent from another site. Open the page at the worker's own address,"
            " or set review.public_url to the address that you use.",
        )


def _sign_in_first(request: Request) -> HTTPException:
    # The forms of an item or an incident share its address. Others lead back to the queue.
    back = _address(request)
    has_page = request.method == "GET" or "/items/" in back or "/incidents/" in back
    location = link("/sign-in", next=back if has_page else "")
    return HTTPException(303, "Sign in first.", {"Location": location})


def _in_words(invalid: RequestValidationError) -> str:
    error = invalid.errors()[0]
    place, *path = error["loc"]
    name = path[0] if path else place
    if place == "body":
        return f"The form has a wrong value for {name}. {error['msg']}."
    return f"The address has a wrong value for {name}. Correct it, or leave it out. {error['msg']}."


def _error_page(request: Request, error: AnyHTTPException, typed: Mapping[str, str]) -> Response:
    address = _address(request)
    can_repeat = error.status_code == 503
    has_page = "/items/" in address or (can_repeat and request.method == "GET")
    response = render(
        "error.html",
        error.status_code,
        problem=error.detail,
        form=typed,
        can_repeat=can_repeat,
        address=address,
        back=address if has_page else link(),
    )
    response.headers.update(error.headers or {})
    return response


def _address(request: Request) -> str:
    return f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")
