"""The Alert itself, signed as Standard Webhooks specifies."""

import base64
from datetime import datetime
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from standardwebhooks import Webhook

from monitor.messages import Alert, stable_id
from monitor.notifying.post import Post
from monitor.notifying.receivers.base import Headers, Receiver, ReceiverName, Url

# These reject the message. A 401 or 404 is a receiver that needs a fix, and is waited for.
FINAL = (400, 410, 413, 422)


class WebhookReceiver(Receiver):
    type: Literal["webhook"] = "webhook"
    """Posts the Alert as JSON."""
    name: ReceiverName = "webhook"
    """The name that is used for its consumer group and in its metrics."""
    url: Url
    """Where to post."""
    secret: SecretStr | None = None
    """Signs each request as Standard Webhooks does: `whsec_` and base64, or any other text."""
    headers: Headers = Field(default_factory=dict)
    """More request headers, such as Authorization."""

    @field_validator("secret")
    @classmethod
    def _holds_a_key(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None and not signing_keys(secret):
            raise ValueError(
                "it is empty, or what follows whsec_ is not base64."
                " Make one with: echo whsec_$(openssl rand -base64 32)"
            )
        return secret

    def build(self, alert: Alert, now: datetime) -> Post:
        body = alert.model_dump_json()
        # Receivers drop a repeated webhook-id, so an update or a resolution needs one of its own.
        number = [alert.update] if alert.is_update else []
        message_id = f"msg_{stable_id(alert.id, alert.status, *number)}"
        ours = {"webhook-id": message_id, "webhook-timestamp": str(int(now.timestamp()))}
        if self.secret:
            ours["webhook-signature"] = " ".join(
                Webhook(key).sign(message_id, now, body) for key in signing_keys(self.secret)
            )
        headers = self.headers | {name: SecretStr(value) for name, value in ours.items()}
        return Post(self.url, body.encode(), FINAL, headers)


def signing_keys(secret: SecretStr) -> list[bytes]:
    """Return the keys to sign with. Without `whsec_`, a verifier may or may not decode it."""
    text = secret.get_secret_value().strip()
    encoded = text.removeprefix("whsec_").rstrip("=")
    try:
        decoded = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        decoded = b""
    verbatim = b"" if text.startswith("whsec_") else text.encode(errors="replace")
    return [key for key in (verbatim, decoded) if key]
