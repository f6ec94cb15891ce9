"""Declares the `themes` section of the config."""

from pydantic import Field

from monitor.common.settings import Settings
from monitor.llm.settings import EmbeddingSettings


class ThemeSettings(Settings):
    enabled: bool = False
    """Learn each app's kinds of question, put them in Results, and watch each for drift."""
    embeddings: EmbeddingSettings = Field(default_factory=EmbeddingSettings)
    """The model that turns a question into a vector. With another, themes are learnt again."""
    max_themes: int = Field(48, ge=2, le=64)
    """The most themes of one app. With fewer, each gets its baseline sooner, but mixes more kinds
    of question."""
