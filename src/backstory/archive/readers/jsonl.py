"""Read a JSON Lines file in bounded memory, and resume from a checkpoint."""

import io
import os
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO
from zlib import crc32

from backstory.archive.readers.checkpoints import decode_checkpoint, encode_checkpoint
from backstory.archive.readers.json_truncation import truncate_json

CHECKPOINT_INTERVAL_BYTES = 16 << 20
MAX_LINE_BYTES = 10 << 20
# A compressed log may expand to this multiple of its size, within the two bounds.
MAX_COMPRESSION_RATIO = 200
_MIN_DECOMPRESSION_LIMIT_BYTES = 8 << 20
_MAX_DECOMPRESSED_BYTES = 4 << 30
_BLOCK_BYTES = 256 << 10
_FINGERPRINT_SAMPLE_BYTES = 4096


class JsonlFile:
    def __init__(self, file: IO[bytes], stream: IO[bytes]) -> None:
        self._file = file
        self._stream = stream  # the file itself, or its decompressed content
        self.offset = 0  # the end of the last complete line yielded
        self.partial_line = b""  # set at the end of the file: a last line without a line feed

    def __iter__(self) -> Iterator[bytes]:
        readline = self._stream.readline
        while line := readline(MAX_LINE_BYTES):
            if line[-1] == 10:
                self.offset += len(line)
            else:
                end = self.offset
                if len(line) == MAX_LINE_BYTES:
                    line = truncate_json(self._iter_line_blocks(line))
                if self.offset == end:
                    self.partial_line = line
                    return
            yield line

    def iter_with_partial_line(self) -> Iterator[bytes]:
        yield from self
        if self.partial_line:
            yield self.partial_line

    def _iter_line_blocks(self, block: bytes) -> Iterator[bytes]:
        size = 0
        while block:
            size += len(block)
            yield block
            if block[-1] == 10:
                self.offset += size
                return
            block = self._stream.readline(_BLOCK_BYTES)

    def seek(self, offset: int) -> None:
        """Seek to the line that starts at `offset`. A compressed file can only seek forward."""
        if self._stream is self._file:
            self._file.seek(offset)
            self.offset = offset
        while self.offset < offset and (block := self._stream.read(min(_BLOCK_BYTES, offset - self.offset))):
            self.offset += len(block)

    def read_tail(self, byte_count: int) -> bytes:
        """Return the last `byte_count` bytes of the content, and leave the file at its end."""
        if self._stream is self._file:
            self._file.seek(max(0, os.fstat(self._file.fileno()).st_size - byte_count))
        tail = b""
        while block := self._stream.read(max(byte_count, _BLOCK_BYTES)):
            tail = (tail + block)[-byte_count:]
        return tail

    def get_file_offset(self) -> int:
        return self.offset if self._stream is self._file else self._file.tell()

    def create_checkpoint(self, offset: int, state: object) -> bytes:
        return encode_checkpoint(offset, self._compute_fingerprint(offset), state)

    def restore_checkpoint[T](self, checkpoint: bytes, state_type: type[T]) -> T:
        """Seek to `checkpoint` and return its state. Raise `RewrittenError` if earlier content changed."""
        offset, state = decode_checkpoint(checkpoint, state_type, self._compute_fingerprint)
        self.seek(offset)
        return state

    def _compute_fingerprint(self, end: int) -> int:
        """Checksum the start, middle and end of the first `end` bytes, or of the whole file if compressed."""
        position = self._file.tell()
        if self._stream is not self._file:
            end = os.fstat(self._file.fileno()).st_size
        fingerprint = 0
        for start in (max(0, end - _FINGERPRINT_SAMPLE_BYTES), end // 2, 0):
            self._file.seek(start)
            fingerprint = crc32(self._file.read(min(_FINGERPRINT_SAMPLE_BYTES, end - start)), fingerprint)
        self._file.seek(position)
        return fingerprint


class _LimitedReader(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase, max_bytes: int) -> None:
        self._stream, self._max_bytes, self._byte_count = stream, max_bytes, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        byte_count = self._stream.readinto(buffer)
        self._byte_count += byte_count
        if self._byte_count > self._max_bytes:
            raise ValueError(f"compressed log expands to more than its limit of {self._max_bytes:,} bytes")
        return byte_count


@contextmanager
def open_jsonl(path: str) -> Iterator[JsonlFile]:
    with open(path, "rb", buffering=64 << 10) as file:
        if not path.endswith(".zst"):
            yield JsonlFile(file, file)
            return
        from compression import zstd

        max_bytes = MAX_COMPRESSION_RATIO * os.fstat(file.fileno()).st_size
        max_bytes = min(max(max_bytes, _MIN_DECOMPRESSION_LIMIT_BYTES), _MAX_DECOMPRESSED_BYTES)
        try:
            yield JsonlFile(
                file, io.BufferedReader(_LimitedReader(zstd.ZstdFile(file), max_bytes), _BLOCK_BYTES)
            )
        except (zstd.ZstdError, EOFError) as error:
            raise ValueError(f"damaged compressed log ({error})") from None


def read_record(read: Callable[[int], bytes]) -> bytes:
    """Read one JSON value to the end of a stream, and truncate it if it exceeds `MAX_LINE_BYTES`."""
    blocks, size = [], 0
    remaining_blocks = iter(partial(read, _BLOCK_BYTES), b"")
    for block in remaining_blocks:
        blocks.append(block)
        size += len(block)
        if size >= MAX_LINE_BYTES:
            return truncate_json(chain(blocks, remaining_blocks))
    return b"".join(blocks)


def is_blank(line: bytes) -> bool:
    return not line.strip(b" \t\r\n\0\xef\xbb\xbf")
