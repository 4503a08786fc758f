"""Text to unit vectors, for Backstory and any other program. It needs the `semantic` extra.

vectors = LocalEmbedder().embed(["the build is slow", "CI takes for ever"])
similarity = vectors[0] @ vectors[1]
"""

import json
import os
import re
import time
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from backstory.core.errors import BackstoryError
from backstory.core.files import read_text
from backstory.core.redaction import sanitize_text
from backstory.core.text import truncate_line

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
Vectors = NDArray[np.float32]

_MAX_TOKENS = 256
_BATCH_SIZE = 8
_ENDPOINT_BATCH_SIZE = 64
_ENDPOINT_TIMEOUT_SECONDS = 120
_MAX_ENDPOINT_ATTEMPTS = 6
_MAX_RETRY_DELAY_SECONDS = 60
_RETRYABLE_STATUSES = (429, 503)
# The 8-bit weights run about 2.5 times faster, and their vectors have a cosine of 0.99 with the others.
_QUANTIZED_WEIGHTS = "onnx/model_quantized.onnx"


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one unit-length row for each text. `texts` must not be empty."""


def get_model_prefixes(model: str) -> tuple[str, str]:
    """Return the prefixes that `model` was trained to expect before a query and before a passage."""
    name = re.split(r"[/\\]", model.lower().rstrip("/\\"))[-1]
    if "nomic-embed" in name:
        return "search_query: ", "search_document: "
    return ("query: ", "passage: ") if re.search(r"(?<![a-z0-9])e5-(?!.*instruct)", name) else ("", "")


class LocalEmbedder:
    """A sentence-embedding model run by ONNX Runtime.

    `model` is a name on Hugging Face or a directory that contains `tokenizer.json` and ONNX weights.
    A named model is downloaded once, and only if `download` is true.
    """

    def __init__(self, model: str = DEFAULT_MODEL, *, download: bool = True) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        files = _find_model_files(model, online=False) or (download and _find_model_files(model, online=True))
        if not files:
            cause = (
                f"The model {model!r} has no tokenizer.json and ONNX weights that could be found or fetched."
            )
            raise BackstoryError(cause, "Run `backstory embed` while online, or give a model directory.")
        tokenizer, pooling, weights = files
        self._uses_cls_pooling = bool(
            pooling and json.loads(read_text(pooling)).get("pooling_mode_cls_token")
        )
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Idle threads would spin on the cores that the search needs next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
            self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        except Exception as error:  # both libraries raise plain exceptions
            raise BackstoryError(f"The model {model!r} could not be loaded: {error}") from None
        self._truncation = Truncation(_MAX_TOKENS)

    def embed(self, texts: Sequence[str]) -> Vectors:
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=self._truncation)
        tokens = [encoding.ids for encoding in encodings]
        # Texts of similar length need little padding.
        order = sorted(range(len(tokens)), key=lambda index: len(tokens[index]))
        batches = (
            [tokens[index] for index in order[start : start + _BATCH_SIZE]]
            for start in range(0, len(order), _BATCH_SIZE)
        )
        return _normalize_vectors(
            np.concatenate([self._run_batch(batch) for batch in batches])[np.argsort(order)]
        )

    def _run_batch(self, batch: list[list[int]]) -> Vectors:
        lengths = np.array([len(row) for row in batch])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(batch)
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids * 0}
        states: Vectors = self._session.run(
            None, {node.name: inputs[node.name] for node in self._session.get_inputs()}
        )[0]
        if states.ndim == 2:  # the model pools by itself
            return states
        return (
            states[:, 0]
            if self._uses_cls_pooling
            else np.einsum("btd,bt->bd", states, mask.astype(np.float32))
        )


class EndpointEmbedder:
    """An OpenAI-style `/v1/embeddings` service. Every text is sent to it."""

    def __init__(self, url: str, model: str, *, api_key: str = "") -> None:
        from urllib import request
        from urllib.parse import urlsplit

        parts = urlsplit(url)
        is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
        if parts.scheme != "https" and not (is_loopback and parts.scheme == "http"):
            raise BackstoryError("An embeddings endpoint must use https, unless it is on this machine.")
        self._url, self._host, self._model = url, parts.hostname, model
        self._api_key = api_key
        # There is no redirect handler: a redirect would send the key to another host.
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler({} if is_loopback else None),
            request.HTTPHandler(),
            request.HTTPSHandler(),
        ):
            self._opener.add_handler(handler)

    def embed(self, texts: Sequence[str]) -> Vectors:
        from http.client import HTTPException

        try:
            batches = batched(texts, _ENDPOINT_BATCH_SIZE, strict=False)
            rows = [row for batch in batches for row in self._request_vectors(batch)]
            return _normalize_vectors(np.array(rows, np.float32))
        except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError) as error:
            raise BackstoryError(f"The embeddings endpoint at {self._host} failed: {error}.") from None

    def _request_vectors(self, texts: Sequence[str]) -> list[list[float]]:
        from urllib.request import Request

        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        body = json.dumps({"model": self._model, "input": list(texts)}).encode()
        for attempt in range(1, _MAX_ENDPOINT_ATTEMPTS + 1):
            with self._opener.open(
                Request(self._url, body, headers), timeout=_ENDPOINT_TIMEOUT_SECONDS
            ) as response:
                status, retry_after, content = (
                    response.status,
                    response.headers.get("Retry-After", ""),
                    response.read(),
                )
            if status not in _RETRYABLE_STATUSES or attempt == _MAX_ENDPOINT_ATTEMPTS:
                break
            time.sleep(
                min(int(retry_after) if retry_after.isdecimal() else 2**attempt / 2, _MAX_RETRY_DELAY_SECONDS)
            )
        if status != 200:
            message = content.decode(errors="replace").replace(self._api_key or "\0", "")
            raise ValueError(f"status {status} {truncate_line(sanitize_text(message), 300)}".strip())
        # Gemini omits the index of the first item.
        vectors = {item.get("index", 0): item["embedding"] for item in json.loads(content)["data"]}
        return [vectors[index] for index in range(len(texts))]


def _normalize_vectors(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _find_model_files(model: str, *, online: bool) -> tuple[Path, Path | None, Path] | None:
    """Return the tokenizer, the optional pooling settings and the weights, which are downloaded last."""

    def find_file(name: str) -> Path | None:
        if os.path.isdir(model):
            return Path(model, name) if Path(model, name).is_file() else None
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(model, name, local_files_only=not online))
        except Exception:  # not cached, not there, or no network: the caller says what is missing
            return None

    if not (tokenizer := find_file("tokenizer.json")):
        return None
    pooling = find_file("1_Pooling/config.json")
    # Another user of the cache may have downloaded only the default model's slower weights.
    names = [_QUANTIZED_WEIGHTS] + ["onnx/model.onnx", "model.onnx"] * (model != DEFAULT_MODEL)
    weights = next(filter(None, map(find_file, names)), None)
    return (tokenizer, pooling, weights) if weights else None
