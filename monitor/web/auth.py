"""The token, which guards the API and signs people in to the pages."""

import hmac

from fastapi import Request


def same_secret(given: str, secret: str) -> bool:
    """Compare in constant time, whatever characters either holds."""
    return hmac.compare_digest(
        given.encode(errors="surrogatepass"), secret.encode(errors="surrogatepass")
    )


def has_bearer(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    # Starlette reads a header's bytes as Latin-1, and clients send a token as UTF-8.
    expected = token.encode(errors="surrogateescape").decode("latin-1")
    return bool(token) and scheme.lower() == "bearer" and same_secret(given.strip(), expected)
