"""Adds vector similarity to the lexical scores of passages."""

import os
from functools import lru_cache

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from backstory.archive.indexing.engine import Candidate, PassageFilter
from backstory.archive.indexing.vector_matrix import VectorMatrix, load_matrix
from backstory.archive.search.views import LocalView
from backstory.core.config import load_user_settings
from backstory.core.errors import BackstoryError
from backstory.core.redaction import sanitize_text
from backstory.embedding import Embedder, EndpointEmbedder, LocalEmbedder, get_model_prefixes

_NEAREST_COUNT = 1000
_MIN_SIMILARITY = 0.25
_SIMILARITY_WEIGHT = 0.3  # Of the nearest passage, as a fraction of the best lexical score


class SemanticSettings(Struct, forbid_unknown_fields=True, frozen=True):
    model: str = ""
    endpoint: str = ""  # An OpenAI-style /v1/embeddings URL; `model` is then the model's name there
    api_key_env: str = ""  # The environment variable that contains the endpoint's key
    query_prefix: str | None = None  # By default, the prefixes of the model's family
    passage_prefix: str | None = None

    def get_prefixes(self, model: str) -> tuple[str, str]:
        query_prefix, passage_prefix = get_model_prefixes(model)
        return (
            query_prefix if self.query_prefix is None else self.query_prefix,
            passage_prefix if self.passage_prefix is None else self.passage_prefix,
        )


@lru_cache(maxsize=1)
def load_embedder(model: str, settings: SemanticSettings, *, download: bool) -> Embedder:
    if settings.endpoint:
        return EndpointEmbedder(settings.endpoint, model, api_key=os.environ.get(settings.api_key_env, ""))
    return LocalEmbedder(model, download=download)


class SemanticSearch:
    """The passages in `scope` that are nearest to `query`."""

    def __init__(self, view: LocalView, scope: PassageFilter, query: str) -> None:
        matrix, settings = load_matrix(view.root), load_user_settings("semantic", SemanticSettings, view.root)
        if matrix is None:
            raise BackstoryError("There are no vectors in the current format.", "Run `backstory embed`.")
        if settings.endpoint != matrix.header.endpoint:
            raise BackstoryError(
                "The vectors were made with another endpoint setting.", "Run `backstory embed`."
            )
        model, versions = matrix.header.model, view.get_chunk_versions()
        embedder = load_embedder(model, settings, download=False)
        query_vector = embedder.embed([settings.get_prefixes(model)[0] + sanitize_text(query)])[0]
        rows = np.flatnonzero(
            matrix.select_current_rows(versions) & _select_rows_in_scope(view, scope, matrix)
        )
        self._nearest = _find_nearest(matrix, rows, (matrix.vectors @ query_vector)[rows])
        self.embedded_fraction = round(len(matrix.find_complete_chunks(versions)) / max(1, len(versions)), 3)

    def fuse_scores(self, candidates: list[Candidate]) -> list[Candidate]:
        """Raise the scores of the nearest passages in `candidates`, and add those that it lacks."""
        scale = _SIMILARITY_WEIGHT * max((candidate.score for candidate in candidates), default=1.0)
        by_passage = {(candidate.chunk, candidate.part): candidate for candidate in candidates}
        for key, nearby in self._nearest.items():
            by_passage.setdefault(key, structs.replace(nearby, score=0.0)).score += scale * nearby.score
        return list(by_passage.values())


def _find_nearest(
    matrix: VectorMatrix, rows: NDArray[np.intp], similarities: NDArray[np.float32]
) -> dict[tuple[int, int], Candidate]:
    """Return candidates with scores from 0, for the least similar that is kept, to 1."""
    order = np.argsort(-similarities, kind="stable")[: _NEAREST_COUNT + 1]
    floor = max(_MIN_SIMILARITY, float(similarities[order[-1]]) if len(order) > _NEAREST_COUNT else 0)
    order = order[similarities[order] > floor]
    scores = (similarities[order] - floor) / (similarities[order[:1]] - floor)
    columns = (matrix.columns[name][rows[order]].tolist() for name in Candidate.__struct_fields__[:-1])
    candidates = map(Candidate, *columns, scores.tolist(), strict=False)
    return {(candidate.chunk, candidate.part): candidate for candidate in candidates}


def _select_rows_in_scope(view: LocalView, scope: PassageFilter, matrix: VectorMatrix) -> NDArray[np.bool_]:
    chunks = view.engine.list_chunk_keys(structs.replace(scope, since=None, until=None, excluded_turn=None))
    mask, times = np.isin(matrix.columns["chunk"], np.array(chunks, np.int64)), matrix.columns["time"]
    if scope.since is not None:
        mask &= times >= scope.since
    if scope.until is not None:
        mask &= times <= scope.until
    if scope.excluded_turn:
        mask &= (matrix.columns["session"] != scope.excluded_turn[0]) | (times < scope.excluded_turn[1])
    return mask
