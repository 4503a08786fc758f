"""Cluster documents: one per passage. A chunk's first document also stores its messages."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from backstory.archive.indexing.documents import build_index_document
from backstory.archive.model.chunks import Chunk, ResponseUsage, Sidecar, compute_stable_id
from backstory.archive.model.messages import Message
from backstory.archive.model.results import TEAM_PATH_PREFIX
from backstory.archive.model.summaries import ChunkSummary
from backstory.core.redaction import redact_all, sanitize_text
from backstory.core.text import strip_control_characters

# Machines share the index: increment on any change to these documents, to passages or to tokenizing.
DOCUMENT_FORMAT = 2

# Text is tokenized by the client, so the cluster needs no analyzer or plug-in.
_TERMS_MAPPING = {"type": "text", "analyzer": "whitespace"}
MAPPINGS = {
    "_meta": {"backstory_format": DOCUMENT_FORMAT},
    "dynamic": "strict",
    "_source": {"excludes": ["talk", "work", "tags"]},
    "properties": {
        "talk": _TERMS_MAPPING,  # Stemmed terms of the passage
        "work": _TERMS_MAPPING,  # Format 1 only: unstemmed terms of tool calls and output
        "tags": {"type": "keyword", "doc_values": False, "ignore_above": 4000},
        **{name: {"type": "keyword"} for name in ("machine", "project", "repository", "session_id")},
        **{name: {"type": "long"} for name in ("chunk", "part", "session", "time", "type", "version")},
        "outline": {"type": "binary", "doc_values": True},  # so that it is read without the text
        "messages": {"type": "object", "enabled": False},
    },
}

_TIMESTAMP_PATTERN = re.compile(r"[0-9T:.Z+-]*")
# The other sidecar fields are local paths, or are not needed.
_SHARED_FIELDS = (
    *("project", "repository", "agent", "date", "session_id", "kind", "frame_kind", "run_id", "prompt_id"),
    *("agent_model", "producer", "number", "branch", "model", "title", "parent_id", "forked", "finished"),
    *("tokens", "files_edited", "schema_version", "automated", "usage"),
)


class _StoredChunkSummary(Struct):
    """The stored field names of a `ChunkSummary`, in the same order."""

    path: str
    meta: Sidecar
    intact: bool
    messages: int
    passages: int
    first_at: str
    last_at: str
    opening: str
    opening_role: str
    request: str
    last_prompt_at: str


def get_share_key(meta: Sidecar) -> str:
    """Return the key that sharing is configured by. Project names are not unique."""
    return meta.repository or f"project:{meta.project}"


def get_team_repository(machine: str, repository: str) -> str:
    """Qualify a path-based identity with `machine`, since a path is unique on one machine only."""
    is_local_path = repository.startswith(("git:", "dir:", "project:"))
    return f"{machine}:{repository}" if is_local_path else repository


def get_team_path(machine: str, path: str) -> str:
    return f"{TEAM_PATH_PREFIX}{machine}/{sanitize_text(path)}"


def get_machine(path: str) -> str:
    return path.removeprefix(TEAM_PATH_PREFIX).partition("/")[0]


def get_team_session_key(machine: str, agent: str, session_id: str) -> int:
    """A log copied to a second machine can diverge there, so the key includes `machine`."""
    return compute_stable_id(machine, agent, session_id)


def build_name_tag(path: str) -> str:
    return f"name={path.rpartition('/')[2].removesuffix('.md')}"


def get_document_id(chunk: int, part: int) -> str:
    return f"{chunk:x}-{part}"


def build_documents(root: Path, chunk: Chunk, machine: str, version: int) -> Iterator[dict[str, Any]]:
    """Omit rewound and forgotten messages, and redact the rest again with the current rules."""
    meta = _get_shared_metadata(chunk.meta)
    meta.repository = get_team_repository(machine, get_share_key(meta))
    messages = _sanitize_messages(chunk.get_visible_messages())
    index_document = build_index_document(root, Chunk(chunk.path, meta, messages, chunk.is_intact))
    summary = _StoredChunkSummary(*structs.astuple(index_document.summary))
    summary.path = get_team_path(machine, chunk.path)
    common = {
        "machine": machine,
        "project": meta.project.lower(),
        "repository": meta.repository,
        "session_id": meta.session_id,
        "chunk": compute_stable_id(summary.path),
        "session": get_team_session_key(machine, meta.agent, meta.session_id),
        "version": version,
    }
    chunk_fields = {
        "tags": [*index_document.tags, *index_document.chunk_tags, build_name_tag(summary.path)],
        "outline": b64encode(msgspec.json.encode(summary)).decode(),
        "messages": messages,
    }
    for part, passage in enumerate(index_document.passages):
        passage_fields = {
            "talk": passage.terms,
            "part": part,
            "time": passage.time,
            "type": passage.type_code,
        }
        yield common | passage_fields | ({"tags": index_document.tags} if part else chunk_fields)


def decode_chunk_summary(stored: str) -> ChunkSummary:
    """Decode and sanitize an untrusted stored summary. Raise `ValueError` if it is invalid."""
    summary = msgspec.json.decode(b64decode(stored + "=="), type=_StoredChunkSummary)  # it comes unpadded
    if not summary.path.startswith(TEAM_PATH_PREFIX):
        raise ValueError("it names a local path")
    values: Any = (
        _get_shared_metadata(v) if isinstance(v, Sidecar) else _sanitize_value(v)
        for v in structs.astuple(summary)
    )
    return ChunkSummary(*values)


def decode_messages(stored: object) -> list[Message]:
    return _sanitize_messages(msgspec.convert(stored, list[Message]))


def _get_shared_metadata(meta: Sidecar) -> Sidecar:
    return Sidecar(**{name: _sanitize_value(getattr(meta, name)) for name in _SHARED_FIELDS})


def _sanitize_messages(messages: list[Message]) -> list[Message]:
    texts = iter(
        redact_all([strip_control_characters(text) for message in messages for text in message.get_texts()])
    )
    return [
        structs.replace(
            message.map_texts(lambda _: next(texts)),
            time=message.time if _TIMESTAMP_PATTERN.fullmatch(message.time) else "",
            key="",
            call=sanitize_text(message.call),
        )
        for message in messages
    ]


_sanitize_cached = lru_cache(maxsize=10_000)(sanitize_text)  # a session's chunks repeat most of their fields


def _sanitize_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_sanitize_value, value))
    if isinstance(value, ResponseUsage):
        return ResponseUsage(*map(_sanitize_value, structs.astuple(value)))
    return _sanitize_cached(value) if isinstance(value, str) else value
