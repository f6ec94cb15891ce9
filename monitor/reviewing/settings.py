"""The `review` section of the config."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from monitor.common.clock import DAY_SECONDS
from monitor.common.settings import Settings, folder_of
from monitor.llm.settings import EmbeddingSettings

_SQLITE = "sqlite:///"


class MemorySettings(Settings):
    embeddings: EmbeddingSettings = Field(default_factory=EmbeddingSettings)
    """What turns a task into a vector."""
    min_similarity: float = Field(0.25, ge=-1, le=1)
    """A memory whose task is less like the new one than this cosine is never returned."""
    merge_similarity: float = Field(0.92, gt=0, le=1)
    """Memories merge when their outcomes match and both task and lesson are this alike."""
    utility_weight: float = Field(0.3, ge=0, le=1)
    """The share of a memory's rank that comes from how well it has served, not from meaning."""


class ReviewSettings(Settings):
    database_url: SecretStr = Field(SecretStr("sqlite:///monitor.db"), validate_default=True)
    """`sqlite:///PATH` for one replica, or `postgresql://USER:PASSWORD@HOST/NAME` for several."""
    public_url: str | None = Field(None, pattern=r"^https?://[^\s/]+/?$")
    """Where people reach the worker, such as https://monitor.example.com. Alerts link there."""
    audit_rate: float = Field(0.02, ge=0, le=1)
    """The share of live results drawn at random for a blind review. Only these feed calibration."""
    borderline: float = Field(0.05, ge=0, le=1)
    """A pass is queued when its score is no more than this above the rubric's pass score."""
    hold_minutes: float = Field(10, gt=0)
    """How long an open item is kept from other reviewers."""
    retention_days: float | None = Field(30, gt=0, le=36500)
    """Results are dropped after this, unless a person reviewed them. Null keeps all."""
    calibration_days: float = Field(30, gt=0, le=36500)
    """Live calibration covers the results of this many days."""
    show_corrections: bool = False
    """Show the judge people's corrections of similar records. Run `score` and `review` together."""
    memories: MemorySettings = Field(default_factory=MemorySettings)
    """How memories are found, ranked and merged."""

    @property
    def database_file(self) -> Path | None:
        """The database's file, unless it is on a PostgreSQL server."""
        url = self.database_url.get_secret_value()
        return Path(url.removeprefix(_SQLITE)) if url.startswith(_SQLITE) else None

    def expired_before(self, now: float) -> float:
        """Return the time before which a result must have been stored for retention to drop it."""
        return 0 if self.retention_days is None else now - self.retention_days * DAY_SECONDS

    @field_validator("database_url")
    @classmethod
    def _sqlite_or_postgresql(cls, secret: SecretStr, info: ValidationInfo) -> SecretStr:
        url = secret.get_secret_value()
        scheme, separator, rest = url.partition("://")
        if separator and scheme in ("postgres", "postgresql", "postgresql+psycopg"):
            return SecretStr(f"postgresql+psycopg://{rest}")
        path = url.removeprefix(_SQLITE)
        if path in (url, "", ":memory:"):
            raise ValueError("use sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME.")
        return SecretStr(f"{_SQLITE}{folder_of(info) / Path(path).expanduser()}")

    @field_validator("public_url")
    @classmethod
    def _no_last_slash(cls, url: str | None) -> str | None:
        return url and url.rstrip("/")
