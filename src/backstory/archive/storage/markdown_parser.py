"""Parses and redacts chunks without valid spans: those of aicx, and native ones after a manual edit."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from backstory.archive.model.chunks import (
    CHUNK_FILE_NAME,
    PRODUCER,
    Chunk,
    Sidecar,
    get_sidecar_path,
    is_valid_name,
)
from backstory.archive.model.messages import FORGOTTEN_TEXT, Message, Role
from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.core.files import read_text
from backstory.core.redaction import redact, redact_values
from backstory.core.text import strip_control_characters

_MESSAGE_START = r"(?m)^\[(\d\d:\d\d:\d\d)\] ([a-z_]+):(?: |$)"
_PREAMBLE = r"(?s)\s*(\[project: [^\n]*\]\n|---\n.*?\n---\n)?\s*(?:\[signals\]\n.*?\n\[/signals\](?:\n|\Z))?"
_OVERLAP_MESSAGES = 2  # aicx starts a chunk with the last messages of the full chunk before it
_ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "reasoning": "reasoning",
    "system": "summary",
}
_ROLE_WORDS = {role: word for word, role in _ROLES.items()}
_FRAME_ROLES: dict[str, Role] = {
    "internal_thought": "reasoning",
    "tool_call": "tool",
    "system_note": "summary",
}


def parse_role(word: str) -> Role:
    return _ROLES.get(word, "tool")


def load_markdown_chunk(root: Path, path: str, data: bytes, meta: Sidecar | None) -> Chunk:
    chunk = parse_chunk(path, data, meta or _recover_sidecar(root, path, data))
    stem, _, number = path.removesuffix(".md").rpartition("_")
    if len(chunk.messages) > _OVERLAP_MESSAGES and number.isdecimal() and not chunk.is_native:
        with suppress(OSError):
            previous_text = read_text(root / f"{stem}_{int(number) - 1:03}.md")
            previous_messages = parse_messages(previous_text, chunk.meta.date, chunk.meta.frame_kind)
            if previous_messages[-_OVERLAP_MESSAGES:] == chunk.messages[:_OVERLAP_MESSAGES]:
                chunk.overlap_count = _OVERLAP_MESSAGES
    return chunk


def read_json_object(path: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError, RecursionError):
        return msgspec.json.decode(read_text(path), type=dict[str, Any])
    return {}


def _recover_sidecar(root: Path, path: str, data: bytes) -> Sidecar:
    """Return the fields inferred from `path` and the header, plus each sidecar field of the right type."""
    meta = parse_chunk(path, data[:1000], None).meta
    fields = read_json_object(root / get_sidecar_path(path))
    for field in msgspec.structs.fields(Sidecar) if fields else ():
        with suppress(KeyError, ValueError):
            value = msgspec.convert(fields[field.encode_name], field.type)
            if not field.required or is_valid_name(value):
                setattr(meta, field.name, value)
    return meta


def parse_chunk(path: str, data: bytes, meta: Sidecar | None) -> Chunk:
    text = strip_control_characters(data.decode("utf-8-sig", errors="replace"))
    if meta is None:
        meta = _infer_sidecar(path, _split_header(text)[0])
    meta.messages = []
    meta = msgspec.convert(redact_values(msgspec.to_builtins(meta)), Sidecar)
    if meta.project.lower() == NO_PROJECT or path.startswith(NO_PROJECT):
        meta.project = NO_PROJECT
    messages = parse_messages(text, meta.date, meta.frame_kind)
    for message in messages:
        message.hidden |= meta.is_superseded
    return Chunk(path, meta, messages, is_intact=False)


def parse_messages(text: str, date: str, frame_kind: str = "") -> list[Message]:
    """Parse the `[HH:MM:SS] role: text` lines after a chunk's header and signals."""
    leading_text, *fields = re.split(_MESSAGE_START, redact(_split_header(strip_control_characters(text))[1]))
    entries = list(zip(fields[::3], fields[1::3], map(str.strip, fields[2::3]), strict=True))
    if leading_text.strip():
        entries.insert(0, (entries[0][0] if entries else "00:00:00", "system", leading_text.strip()))
    return [
        Message(
            _FRAME_ROLES.get(frame_kind) or parse_role(role_word),
            body,
            f"{date}T{time_of_day}Z",
            hidden=body == FORGOTTEN_TEXT,
        )
        for time_of_day, role_word, body in entries
    ]


def render_chunk(chunk: Chunk) -> str:
    """Return text that both aicx and `parse_chunk` read, containing only the header and the messages."""
    meta = chunk.meta
    fields = {"project": meta.project, "agent": meta.agent, "date": meta.date, "frame_kind": meta.frame_kind}
    lines = [f"{name}: {value}" for name, value in fields.items() if value]
    is_v1 = str(meta.schema_version).endswith("1")
    header = f"[{' | '.join(lines)}]" if is_v1 else "\n".join(["---", *lines, "schema: card.v2", "---"])
    body = "".join(
        f"[{message.time[11:19]}] {_ROLE_WORDS.get(message.role, 'tool')}: {message.text}\n"
        for message in chunk.messages
    )
    return f"{header}\n\n{body}"


def _split_header(text: str) -> tuple[str, str]:
    """Return the header and the text after the signals block."""
    preamble = re.match(_PREAMBLE, text)
    assert preamble
    return preamble[1] or "", text[preamble.end() :]


def _infer_sidecar(path: str, header: str) -> Sidecar:
    *top_directories, _, kind, agent, name = PurePosixPath(path).parts
    match = CHUNK_FILE_NAME.fullmatch(name)
    assert match, path
    year, month, day, session_id, number = match.groups()
    fields = dict(re.findall(r"\b(date|frame_kind): ([\w-]+)", header))
    return Sidecar(
        schema_version=2 if header.startswith("---") else 1,
        project="/".join(top_directories[1:]) or NO_PROJECT,
        agent=agent,
        date=fields.get(
            "date", f"{year}-{month}-{day}"
        ),  # before aicx 0.9, the directory can be that of an earlier day
        session_id=session_id,
        kind=kind,
        frame_kind=fields.get("frame_kind", ""),
        number=int(number),
        producer=PRODUCER if re.search(r"-bs[0-9a-f]{16}$", session_id) else "",
    )
