"""The indexed form of a chunk: its summary, filter tags and passage terms."""

import re
from pathlib import Path

from msgspec import Struct, structs

from backstory.archive.model.chunks import Chunk, get_edited_files
from backstory.archive.model.filters import build_first_passage_tags, build_passage_tags, to_epoch_seconds
from backstory.archive.model.messages import Message
from backstory.archive.model.passages import TYPE_CODES, split_passages
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.storage.chunk_files import stat_chunk
from backstory.core.text import truncate_line
from backstory.core.tokenizer import format_terms

_MAX_TITLE_CHARS = 100
_MAX_OPENING_CHARS = 200


class PassageTerms(Struct, array_like=True, gc=False):
    time: int
    type_code: int
    terms: str  # Separated by spaces


class IndexDocument(Struct, array_like=True):
    """A chunk prepared for indexing. Worker processes build these."""

    summary: ChunkSummary
    stat_signature: str
    size_bytes: int
    tags: list[str]  # Of every passage
    chunk_tags: list[str]  # Of the first passage only
    passages: list[PassageTerms]


def build_index_document(root: Path, chunk: Chunk) -> IndexDocument:
    visible = chunk.get_visible_messages()
    prompts = [message for message in visible if _is_request(message)]
    midnight = f"{chunk.meta.date}T00:00:00Z"
    texts = [
        PassageTerms(
            to_epoch_seconds(passage.message.time), TYPE_CODES[passage.type], format_terms(passage.text)
        )
        for passage in split_passages(visible, chunk.meta.title)
    ]
    summary = ChunkSummary(
        chunk.path,
        structs.replace(chunk.meta, files_edited=get_edited_files(visible)),
        chunk.is_intact,
        len(visible),
        len(texts),
        visible[0].time if visible else midnight,
        visible[-1].time if visible else midnight,
        truncate_line(visible[0].text, _MAX_OPENING_CHARS) if visible else "",
        visible[0].role if visible else "",
        _build_title(prompts[0].text) if prompts else "",
        prompts[-1].time if prompts else "",
    )
    tags = build_passage_tags(chunk.path, summary.meta)
    chunk_tags = build_first_passage_tags(summary.meta, {message.role for message in visible})
    return IndexDocument(summary, *stat_chunk(root, chunk.path), tags, chunk_tags, texts)


def _is_request(message: Message) -> bool:
    """Refusals, approval notes and answers to questions occur inside a turn and do not start one."""
    if message.role == "plan":
        return message.subtype == "approved"
    return (
        message.role in ("user", "delegation")
        and message.subtype in ("", "goal", "command")
        and bool(message.text)
    )


def _build_title(request: str) -> str:
    """Return the start of `request` on one line, without Markdown links, heading marks or emphasis."""
    text = re.sub(r"!?\[([^]\n]*)\]\([^)\s]*\)", r"\1", request[: 20 * _MAX_TITLE_CHARS])
    return truncate_line(
        re.sub(r"(?m)^#{1,6} +|(?<![\w*/])\*\*(\w[^*\n]*)\*\*", r"\1", text), _MAX_TITLE_CHARS
    )
