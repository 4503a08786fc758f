"""Encodes the records in the derived SQLite databases as MessagePack, compressed if they are long."""

import zlib

import msgspec

from backstory.archive.indexing.errors import CorruptIndexError

_MIN_COMPRESSED_BYTES = 2048  # below this, setting up zlib costs more than writing the bytes
_ZLIB_HEADER = b"\x78"  # a record is an array or a map, which never starts with this byte


def encode_record(record: object) -> bytes:
    data = msgspec.msgpack.encode(record)
    return zlib.compress(data, level=1) if len(data) >= _MIN_COMPRESSED_BYTES else data


def decode_record[T](blob: bytes, record_type: type[T]) -> T:
    try:
        data = zlib.decompress(blob) if blob.startswith(_ZLIB_HEADER) else blob
        return msgspec.msgpack.decode(data, type=record_type)
    except (ValueError, zlib.error) as error:
        raise CorruptIndexError(str(error)) from error
