"""Summaries of chunks, and the summary of a session derived from them."""

from msgspec import Struct
from msgspec.structs import astuple

from backstory.agents import build_resume_command
from backstory.archive.model.chunks import PRODUCER, Sidecar, compute_stable_id
from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.archive.model.results import Session, TokenCounts
from backstory.core.text import truncate_line

_MAX_TITLE_CHARS = 100


class ChunkSummary(Struct, array_like=True):
    """The fields needed to list a chunk and to summarize its session."""

    path: str
    meta: Sidecar
    is_intact: bool
    message_count: int
    passage_count: int
    first_at: str
    last_at: str
    opening_text: str  # the start of its first message
    opening_role: str
    first_prompt: str  # the start of its first prompt
    last_prompt_at: str

    @property
    def is_native(self) -> bool:
        return self.meta.producer == PRODUCER

    @property
    def id(self) -> int:
        return compute_stable_id(self.path)

    @property
    def session_key(self) -> int:
        return compute_stable_id(self.meta.agent, self.meta.session_id)


class ChunkRef(Struct, array_like=True, gc=False):
    path: str
    message_count: int


class SessionSummary(Struct):
    session: Session
    chunks: list[ChunkRef]  # in the order of the conversation
    passage_count: int
    repositories: list[str]
    last_prompt_at: str

    def get_position(self, path: str) -> int | None:
        """Return the number of messages before the chunk at `path`, or None if it duplicates other chunks."""
        message_count = 0
        for chunk in self.chunks:
            if chunk.path == path:
                return message_count
            message_count += chunk.message_count
        return None


def summarize_session(chunks: list[ChunkSummary]) -> SessionSummary | None:
    """Return the summary of the session that `chunks` belong to, or None if no message is visible."""
    visible_chunks = [chunk for chunk in _sort_chunks(chunks) if chunk.message_count]
    if not visible_chunks:
        return None
    metas, last_chunk = [chunk.meta for chunk in visible_chunks], visible_chunks[-1]
    first = next((meta for meta in metas if meta.project != NO_PROJECT), metas[0])
    parent = next((meta for meta in metas if meta.parent_id), first)
    titles = [meta.title for meta in reversed(metas)] + [chunk.first_prompt for chunk in visible_chunks]
    token_counts = [astuple(chunk.meta.tokens) for chunk in chunks if not chunk.meta.is_superseded]
    host_session_id = parent.parent_id if parent.parent_id and not parent.forked else first.session_id
    resume_command = build_resume_command(first.agent, host_session_id, metas[0].moved_to or metas[0].cwd)
    session = Session(
        session_id=first.session_id,
        agent=first.agent,
        project=first.project,
        repository=first.repository,
        cwd=metas[0].cwd,
        branch=metas[-1].branch or None,
        model=next(filter(None, (meta.model or meta.agent_model for meta in reversed(metas))), None),
        title=truncate_line(next(filter(None, titles), ""), _MAX_TITLE_CHARS),
        started_at=visible_chunks[0].first_at,
        updated_at=max(chunk.last_at for chunk in visible_chunks),
        parent_id=parent.parent_id or None,
        forked=parent.forked,
        finished=last_chunk.meta.finished or not (last_chunk.is_native and last_chunk.is_intact),
        automated=last_chunk.meta.automated,
        messages=sum(chunk.message_count for chunk in visible_chunks),
        files_edited=list(dict.fromkeys(name for meta in metas for name in meta.files_edited)),
        tokens=TokenCounts(*map(sum, zip(*token_counts, strict=True))),
        reopen=None if host_session_id.startswith(("legacy-", "[REDACTED_")) else resume_command,
    )
    return SessionSummary(
        session,
        chunks=[ChunkRef(chunk.path, chunk.message_count) for chunk in visible_chunks],
        passage_count=sum(chunk.passage_count for chunk in visible_chunks),
        repositories=sorted({meta.repository for meta in metas}),
        last_prompt_at=max(chunk.last_prompt_at for chunk in visible_chunks),
    )


def _sort_chunks(chunks: list[ChunkSummary]) -> list[ChunkSummary]:
    """Return native chunks by number, with the aicx chunks before or after them. The rest are duplicates."""
    native_chunks = [chunk for chunk in chunks if chunk.is_native and not chunk.meta.is_superseded]
    native_chunks.sort(key=lambda chunk: chunk.meta.number)
    aicx_chunks = [chunk for chunk in chunks if not chunk.is_native]
    aicx_chunks.sort(key=lambda chunk: (chunk.first_at, chunk.path))
    if not native_chunks:
        return aicx_chunks
    start = min(chunk.first_at for chunk in native_chunks)[:19]
    end = max(chunk.last_at for chunk in native_chunks)[:19]
    earlier = [chunk for chunk in aicx_chunks if chunk.last_at[:19] < start]
    return earlier + native_chunks + [chunk for chunk in aicx_chunks if chunk.first_at[:19] > end]
