"""Converts between a native chunk and the bytes of its Markdown file and sidecar."""

import re
from codecs import BOM_UTF8
from hashlib import sha256
from operator import ne
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from backstory.archive.model.chunks import (
    CHUNK_FORMAT,
    PRODUCER,
    Chunk,
    MessageSpan,
    Sidecar,
    get_edited_files,
    get_speaker_prefix,
    is_valid_name,
)
from backstory.archive.model.messages import Message
from backstory.core.errors import BackstoryError
from backstory.core.secret_rules.version import RULES_VERSION

# A line of a message that looks like the start of another gets one more leading backslash. aicx, and
# Backstory after a manual edit, split the text at such lines, and would attribute tool output to the user.
_MESSAGE_START = r"\\*\[\d\d:\d\d:\d\d\] [a-z_]+:"
_BRACKETED_TIME = re.compile(r"\[\d\d:\d\d:")  # many times faster to rule out than `_MESSAGE_START`
_FIRST_ESCAPED_FORMAT = 2
_REQUIRED_SPAN_FIELD_COUNT = 4
_SPAN_DEFAULTS = astuple(MessageSpan(0, 0, "user", ""))


class _SidecarVersion(Struct):
    producer: str = ""
    format: int = 0


def encode_chunk(chunk: Chunk) -> tuple[bytes, bytes]:
    """Return the bytes of the `.md` file and of its sidecar. `chunk` must have passed the current rules."""
    meta = chunk.meta
    pieces = [f"---\nproject: {meta.project}\nagent: {meta.agent}\ndate: {meta.date}\nschema: card.v2\n---\n"]
    end, spans = len(pieces[0]), []
    for message in chunk.messages:
        role, text, *fields = astuple(message)
        prefix = f"\n[{message.time[11:19]}] {get_speaker_prefix(message)}"
        if _BRACKETED_TIME.search(text):
            text = re.sub(rf"(?m)^(?={_MESSAGE_START})", r"\\", text)
        pieces += prefix, text
        spans.append(_trim_defaults([end + len(prefix), len(text), role, *fields]))
        end += len(prefix) + len(text)
    markdown = ("".join(pieces) + "\n").encode()
    sidecar = replace(
        meta,
        id=f"{meta.project}_{meta.agent}_{meta.date}_{meta.number:03}".lower(),
        schema_version=2,
        producer=PRODUCER,
        format=CHUNK_FORMAT,
        redaction=RULES_VERSION,
        content_sha256=sha256(markdown).hexdigest(),
        files_edited=get_edited_files(chunk.messages),
        messages=cast("list[MessageSpan]", spans),
    )
    return markdown, msgspec.json.encode(sidecar)


def decode_sidecar(data: bytes, path: str) -> Sidecar | None:
    """Return None if `data` is invalid. `path` names the file in the error for a newer format."""
    meta = _decode_json(data, Sidecar)
    version = meta or _decode_json(data, _SidecarVersion)
    if version and version.producer == PRODUCER and version.format > CHUNK_FORMAT:
        cause = f"{path} was written by a newer Backstory: its format is {version.format}"
        raise BackstoryError(f"{cause}; the maximum is {CHUNK_FORMAT}.", "Upgrade Backstory.")
    return meta if meta and all(map(is_valid_name, (meta.project, meta.agent, meta.session_id))) else None


def _decode_json[T](data: bytes, struct_type: type[T]) -> T | None:
    try:
        return msgspec.json.decode(data.removeprefix(BOM_UTF8), type=struct_type)
    except ValueError, RecursionError:
        return None


def decode_chunk(path: str, markdown: bytes, meta: Sidecar) -> Chunk | None:
    """Return the chunk, migrated to the current format and rules, or None if `meta` has no valid spans."""
    if meta.producer != PRODUCER or sha256(markdown).hexdigest() != meta.content_sha256:
        return None
    text = markdown.decode()
    messages = [
        Message(span.role, text[span.start : span.start + span.length], *astuple(span)[3:])
        for span in meta.messages
    ]
    if meta.format >= _FIRST_ESCAPED_FORMAT and "\\[" in text:
        for message in messages:
            message.text = re.sub(rf"(?m)^\\(?={_MESSAGE_START})", "", message.text)
    chunk = Chunk(path, replace(meta, messages=[]), messages)
    if meta.format < CHUNK_FORMAT:
        chunk.meta.original_format, chunk.is_outdated = meta.format, True
    return _apply_current_rules(chunk) if meta.redaction < RULES_VERSION else chunk


def _trim_defaults(span: list[object]) -> list[object]:
    """Remove trailing default values, which msgspec writes in an array even with `omit_defaults`."""
    is_set = bytes(map(ne, span, _SPAN_DEFAULTS, strict=True))
    return span[: max(is_set.rfind(True) + 1, _REQUIRED_SPAN_FIELD_COUNT)]


def _apply_current_rules(chunk: Chunk) -> Chunk:
    from backstory.archive.storage.message_redaction import redact_chunk
    from backstory.core.session_redaction import SessionRedactor

    redactor = SessionRedactor()
    return replace(redact_chunk(redactor, chunk), is_outdated=True, redactor_state=redactor.dump_state())
