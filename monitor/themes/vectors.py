"""Embeds questions, and remembers the latest, since many are asked again word for word."""

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from monitor.llm.embeddings import Vector, open_embedder
from monitor.llm.settings import EmbeddingSettings


class QuestionVectors:
    """Build it on the event loop that will use it. A local model starts loading at once."""

    def __init__(self, settings: EmbeddingSettings, remembered: int) -> None:
        self._embedder = open_embedder(settings, "themes.embeddings")
        self._known: LRUCache[str, NDArray[np.float16]] = LRUCache(remembered)

    async def of(self, text: str) -> Vector:
        """Return the text's unit vector, or raise Unreachable."""
        known = self._known.get(text)
        if known is None:
            vector = await self._embedder.embed(text)
            known = vector.astype(np.float16)
            self._known[text] = known
        return known.astype(np.float32)

    async def probe(self) -> None:
        await self._embedder.embed("Are you there?")

    async def aclose(self) -> None:
        await self._embedder.aclose()
