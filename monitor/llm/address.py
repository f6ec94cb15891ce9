"""Works out the URL to call from `base_url`, and follows it when the server moves it."""

import re
from contextlib import suppress

import httpx2
from yarl import URL

from monitor.errors import UsageError

_OPERATION = re.compile("/(chat/completions|embeddings|responses)$")


class Address:
    def __init__(self, base_url: str, path: str, section: str) -> None:
        base = _parsed(base_url, section)
        self.host = base.host_port_subcomponent or ""
        self.login = f"{base.user}:{base.password or ''}" if base.user else None
        """The user and the password, if the URL had them. `url` does not."""
        self.url = str(_with_operation(base.with_user(None), path))

    @property
    def is_azure_deployment(self) -> bool:
        return "/openai/deployments/" in self.url

    def follow(self, location: str | None) -> str:
        """Adopt a redirect within the same server, and return the origin that it leads to.

        Another server would be handed our key.
        """
        old = URL(self.url)
        with suppress(ValueError):
            if location is not None:
                new = old.join(URL(location))
                secured = new.scheme == "https" and new.port == 443
                if new.host == old.host and (secured or new.origin() == old.origin()):
                    self.url = str(new.with_user(None))
                return str(new.origin())
        return "nowhere"


def _parsed(base_url: str, section: str) -> URL:
    with suppress(ValueError, httpx2.InvalidURL):
        url = URL(base_url)
        if url.scheme in ("http", "https") and url.host and url.port != 0:
            httpx2.URL(str(url))  # The client is stricter about a host's name.
            return url
    raise UsageError(
        f"{section}.base_url (or OPENAI_BASE_URL) is not a URL like http://localhost:11434/v1."
        " Write it whole, starting with http:// or https://."
    )


def _with_operation(base: URL, path: str) -> URL:
    """Add the path to a base URL, or to a whole one such as the Target URI that Azure shows."""
    if base.path.endswith("/openai/responses"):
        return base.with_path(f"{base.path.removesuffix('responses')}v1/{path}")
    folder = _OPERATION.sub("", base.path.rstrip("/"))
    return base.with_path(f"{folder}/{path}", keep_query=True)
