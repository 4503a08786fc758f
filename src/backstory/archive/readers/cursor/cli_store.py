"""The Cursor CLI's `store.db`: content-addressed blobs below a protobuf root."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.json import Decoder

from backstory.archive.readers.json_decoding import decode_json
from backstory.archive.readers.sqlite_logs import open_database

_MESSAGE_ID_FIELD = 1
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTH_BYTES = {1: 8, 5: 4}


class StoreSubagent(Struct, rename="camel"):
    parent_agent_id: str = ""


class StoreMetadata(Struct, rename="camel"):
    latest_root_blob_id: str = ""
    name: str = ""
    last_used_model: str = ""
    created_at: float = 0
    subagent_info: StoreSubagent | None = None


class StorePart(Struct, rename="camel"):
    type: str
    text: str = ""
    tool_call_id: str = ""
    tool_name: str = ""
    args: Any = None
    result: Any = None
    is_error: bool = False


class StoreMessage(Struct):
    role: str
    content: str | list[StorePart] = field(default_factory=list)

    @property
    def parts(self) -> list[StorePart]:
        return [StorePart("text", self.content)] if isinstance(self.content, str) else self.content


class CliStore(NamedTuple):
    metadata: StoreMetadata
    messages: list[StoreMessage]


def read_store(path: str) -> CliStore:
    """Return the conversation in the store at `path`. Raise `ValueError` if its format is not recognized."""
    with open_database(path, "Cursor") as connection:

        def read_blob(blob_id: str) -> bytes:
            row = connection.execute("SELECT data FROM blobs WHERE id = ?", (blob_id,)).fetchone()
            return row[0] if row else b""

        row = connection.execute("SELECT value FROM meta WHERE key = '0'").fetchone()
        metadata = decode_json(Decoder(StoreMetadata), bytes.fromhex(row[0])) if row else StoreMetadata()
        blobs = (
            read_blob(blob_id.hex()) for blob_id in iter_message_ids(read_blob(metadata.latest_root_blob_id))
        )
        decoder = Decoder(StoreMessage)
        return CliStore(metadata, [decode_json(decoder, blob) for blob in blobs if blob])


def iter_message_ids(root: bytes) -> Iterator[bytes]:
    """Yield the values of the root message's repeated field 1. The schema is not published."""
    offset = 0
    while offset < len(root):
        tag, offset = _read_varint(root, offset)
        if tag & 7 == _VARINT:
            offset = _read_varint(root, offset)[1]
        elif tag & 7 == _LENGTH_DELIMITED:
            length, start = _read_varint(root, offset)
            offset = start + length
            if tag >> 3 == _MESSAGE_ID_FIELD:
                yield root[start:offset]
        elif tag & 7 in _FIXED_WIDTH_BYTES:
            offset += _FIXED_WIDTH_BYTES[tag & 7]
        else:
            raise ValueError(f"the root blob has the unknown protobuf wire type {tag & 7}")


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[offset : offset + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, offset + index + 1
    raise ValueError("the root blob ends inside a protobuf varint")
