"""Turns text into a unit vector, with a small local model or an OpenAI-compatible endpoint."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.common.concurrency import cancel, in_daemon_thread
from monitor.common.text import one_line
from monitor.errors import MonitorError, Unreachable, UsageError
from monitor.llm.failures import NEEDS_A_PERSON, CallFailure
from monitor.llm.hub import download
from monitor.llm.settings import LOCAL_EMBEDDINGS, EmbeddingSettings, ModelSettings
from monitor.llm.transport import Endpoint

Vector = NDArray[np.float32]
_MEMORIES = "review.memories.embeddings"
_LONGEST = 2000  # Characters. The local model reads 256 tokens at most.
_TIMEOUT_SECONDS = 20
_RETRY_SECONDS = 0.5  # The wait before the one retry. Retry-After may lengthen it,
_LONGEST_RETRY_SECONDS = 60  # up to this.


class TextRefused(Unreachable):
    """The endpoint answered with an error that may be about this one text."""


class Embedder(Protocol):
    name: str
    ready: bool
    """Whether the last load or call went well, so that the next should be quick."""

    async def embed(self, text: str) -> Vector:
        """Return the text's unit vector, or raise Unreachable."""

    async def aclose(self) -> None: ...


def open_embedder(settings: EmbeddingSettings, section: str = _MEMORIES) -> Embedder:
    """Open the embedder. `section` is where the settings stand, for advice in errors."""
    if settings.kind == "local":
        return LocalEmbedder(settings.model, section)
    return RemoteEmbedder(settings, section)


def _unit(values: Any) -> Vector:
    vector = np.asarray(values, np.float32)
    length = np.linalg.norm(vector)
    if vector.ndim != 1 or not 0 < length < np.inf:
        raise ValueError("not a vector")
    return vector / length


class LocalEmbedder:
    def __init__(self, model: str, section: str) -> None:
        self.name = model
        self.ready = False
        self._section = section
        self._loading = asyncio.create_task(self._load())

    async def embed(self, text: str) -> Vector:
        if self._loading.done() and isinstance(self._loading.result(), Exception):
            self._loading = asyncio.create_task(self._load())
        model = await asyncio.shield(self._loading)
        if isinstance(model, ImportError):
            raise Unreachable(
                "Local embeddings need onnxruntime, which the review and themes extras install up"
                f" to Python 3.14. Use such a Python, or set {self._section} to an endpoint."
            )
        if isinstance(model, MonitorError):
            raise Unreachable(f"The embedding model can't be loaded. {model}")
        if isinstance(model, Exception):
            raise Unreachable(
                f"The embedding model {self.name} can't be loaded: {one_line(str(model), 200)}"
                f" Set {self._section}.model to a Hugging Face name or a folder"
                " with tokenizer.json and onnx/model.onnx."
            )
        return await asyncio.to_thread(model, text[:_LONGEST])

    async def aclose(self) -> None:
        await cancel(self._loading)

    async def _load(self) -> Callable[[str], Vector] | Exception:
        # The download gets a daemon thread, so as not to hold up a shutdown. ONNX must not:
        # it aborts a process that exits under it.
        try:
            files = await in_daemon_thread(lambda: _files(self.name, self._section))
            model = await asyncio.to_thread(_open, *map(str, files))
        except Exception as error:  # the hub, the tokenizer and ONNX each have their own
            return error
        self.ready = True
        return model


def _files(model: str, section: str) -> list[Path]:
    weights = "onnx/model_quantized.onnx" if model == LOCAL_EMBEDDINGS else "onnx/model.onnx"
    if Path(model).is_dir():
        return [Path(model, "tokenizer.json"), Path(model, weights)]
    return download(model, ["tokenizer.json", weights], "ONNX", f"{section}.model")


def _open(vocabulary: str, weights: str) -> Callable[[str], Vector]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    wanted = [given.name for given in session.get_inputs()]

    # One text at a time: in a quantized batch, a vector depends on its neighbours.
    def embed(text: str) -> Vector:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = session.run(None, {name: inputs[name] for name in wanted})[0]
        return _unit(tokens[0].mean(axis=0))

    return embed


class RemoteEmbedder:
    def __init__(self, settings: EmbeddingSettings, section: str) -> None:
        self.name = settings.model
        self.ready = True
        self._section = section
        self._server = ModelSettings(base_url=settings.base_url, api_key=settings.api_key)
        self._endpoint: Endpoint | None = None

    async def embed(self, text: str) -> Vector:
        text = text[:_LONGEST]
        try:
            reply = await self._post(text)
            vector = _unit(reply["data"][0]["embedding"])
        except CallFailure as failure:
            # Servers word "too long" in many ways, and one such task must not stop the rest.
            if failure.status in (400, 413, 422, 500) and len(text) > 200:
                return await self.embed(text[: len(text) // 2])
            what = f"answered {failure.status}" if failure.status else "can't be reached"
            kind = TextRefused if failure.status in (400, 403, 413, 422, 500) else Unreachable
            raise self._failure(f"{what}. Check {self._section}.", kind) from None
        except UsageError as error:
            raise self._failure(f"can't be used. {error}") from None
        except (ValueError, TypeError, LookupError):
            raise self._failure(f"did not answer with a vector. Check {self._section}.") from None
        self.ready = True
        return vector

    async def _post(self, text: str) -> Any:
        """Send the text, with one retry. It connects late, so a bad setting stops no review."""
        if not self._endpoint:
            endpoint = Endpoint(self._server, self._section, "embeddings")
            endpoint.open()
            self._endpoint = endpoint
        body = {"model": self.name, "input": [text], "encoding_format": "float"}
        try:
            return await self._endpoint.post(body, _TIMEOUT_SECONDS)
        except CallFailure as failure:
            if failure.kind in NEEDS_A_PERSON:
                raise
            await asyncio.sleep(min(failure.retry_after or _RETRY_SECONDS, _LONGEST_RETRY_SECONDS))
        return await self._endpoint.post(body, _TIMEOUT_SECONDS)

    def _failure(self, what: str, kind: type[Unreachable] = Unreachable) -> Unreachable:
        self.ready = False
        return kind(f"The embeddings endpoint {what}")

    async def aclose(self) -> None:
        if self._endpoint:
            await self._endpoint.close()
