"""The HTTP request that delivers one alert, or a batch of scores."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

from pydantic import SecretStr


@dataclass(frozen=True)
class Post:
    url: SecretStr
    body: bytes = field(repr=False)
    final: Container[int]
    """The statuses after which another try is no use."""
    headers: Mapping[str, SecretStr] = field(default_factory=dict)
    reason: Callable[[bytes], str] | None = None
    """Picks from an error's body the words that are safe to show."""
