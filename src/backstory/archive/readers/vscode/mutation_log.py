"""Rebuild a chat session from VS Code's log of changes to it."""

from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.json import Decoder

from backstory.archive.model.events import SkippedRecord
from backstory.archive.readers.json_decoding import (
    ANY_DECODER,
    RECORD_ERRORS,
    decode_json,
    describe_record_error,
)
from backstory.archive.readers.jsonl import is_blank, open_jsonl

_REPLACE_ALL, _SET, _APPEND, _DELETE = range(4)


class Mutation(Struct):
    kind: int
    path: list[str | int] = field(name="k", default_factory=list)
    value: Any = field(name="v", default=None)
    truncate_to: int | None = field(name="i", default=None)


_MUTATION_DECODER = Decoder(Mutation)


def replay_session(path: str) -> tuple[Any, list[SkippedRecord]]:
    """Return the session's JSON value. VS Code rewrites the file, so it is always read from its start."""
    if path.endswith(".json"):
        return decode_json(ANY_DECODER, Path(path).read_bytes()), []
    session: Any = {}
    skipped = []
    with open_jsonl(path) as log:
        for line in log.iter_with_partial_line():
            try:
                session = apply_mutation(session, decode_json(_MUTATION_DECODER, line))
            except RECORD_ERRORS as error:
                if not is_blank(line) and line is not log.partial_line:
                    skipped.append(SkippedRecord(describe_record_error(error)))
    return session, skipped


def apply_mutation(session: Any, mutation: Mutation) -> Any:
    if mutation.kind == _REPLACE_ALL:
        return mutation.value
    *parent_keys, key = mutation.path
    parent = session
    for parent_key in parent_keys:
        parent = parent[parent_key]
    if mutation.kind == _SET:
        parent[key] = mutation.value
    elif mutation.kind == _APPEND:
        items = (parent.get(key) if isinstance(parent, dict) else parent[key]) or []
        parent[key] = items
        del items[len(items) if mutation.truncate_to is None else mutation.truncate_to :]
        items += mutation.value or []
    elif mutation.kind == _DELETE:
        parent[key] = None
    return session
