"""Who is at the desk. A login is a cookie signed with the token, so any replica accepts it."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from fastapi import Request
from itsdangerous import BadData, Signer, URLSafeTimedSerializer, base64_decode

from monitor.common.clock import DAY_SECONDS
from monitor.web.auth import has_bearer, same_secret

COOKIE = "monitor_session"
LIFETIME_SECONDS = 7 * DAY_SECONDS
SCRIPT = "script"
"""The session of a request with the bearer token, such as for an export."""


@dataclass(frozen=True)
class Login:
    id: str
    name: str
    form_key: str
    """Every form repeats it, which a page on another site can't."""


class Logins:
    def __init__(self, token: str) -> None:
        self._token = token
        secret = token.encode(errors="surrogatepass")
        # The salt holds the version of the cookie's format.
        self._cookies = URLSafeTimedSerializer(
            secret, salt="login-2", signer_kwargs={"digest_method": hashlib.sha256}
        )
        self._form_keys = Signer(secret, salt="form", digest_method=hashlib.sha256)

    def sign_in(self, token: str, name: str) -> str | None:
        """Return the cookie's value, if the token is right."""
        if not same_secret(token.strip(), self._token):
            return None
        return self._cookies.dumps({"id": secrets.token_hex(16), "name": name})

    def of(self, request: Request) -> Login | None:
        login = self._from_cookie(request.cookies.get(COOKIE, ""))
        if not login and has_bearer(request, self._token):
            return self._login(SCRIPT, "")
        return login

    def _from_cookie(self, cookie: str) -> Login | None:
        try:
            claims, signed_at = self._cookies.loads(cookie, return_timestamp=True)
        except BadData:
            return None
        # The library's `max_age` would also refuse a cookie from a replica whose clock is ahead.
        if time.time() - signed_at.timestamp() >= LIFETIME_SECONDS:
            return None
        return self._login(claims["id"], claims["name"])

    def _login(self, id: str, name: str) -> Login:
        return Login(id, name, base64_decode(self._form_keys.get_signature(id)).hex())
