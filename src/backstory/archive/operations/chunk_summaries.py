"""Load the whole catalog, for the operations that look at every chunk."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from backstory.archive.indexing import generations
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.model.summaries import ChunkSummary


def load_chunk_summaries(
    root: Path, accepts_repository: Callable[[str], bool] = lambda _: True
) -> list[ChunkSummary]:
    """Return every chunk's summary, oldest first, including the chunks that `.aicxignore` hides."""
    generation = generations.get_current_generation(root)
    if generation is None:
        return []
    with closing(Catalog(generation / "catalog.db")) as catalog:
        repositories = list(filter(accepts_repository, catalog.get_repositories()))
        summaries = catalog.get_repository_chunk_summaries(repositories)
    return sorted(summaries, key=lambda summary: (summary.first_at, summary.path))
