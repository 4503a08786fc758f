"""Truncate an oversized JSON record while streaming it, so that it fits in memory."""

import re
from collections.abc import Iterable

MAX_STRING_BYTES = 10 << 20
_KEPT_END_BYTES = 256 << 10  # kept at each end of a longer string
_SHORT_STRINGS_THRESHOLD_BYTES = (
    12 << 20
)  # from this output size, strings keep only the following at each end
_SHORT_KEPT_END_BYTES = 2 << 10
_SHORT_ARRAYS_THRESHOLD_BYTES = 14 << 20
_MAX_OUTPUT_BYTES = 24 << 20

_STRING_BODY = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRUCTURE = re.compile(rb'["\[\]{},]')
_BASE64 = re.compile(rb"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/_-]{4096}")
_WORD_BOUNDARIES = (rb"\n", b" ", rb"\u0000", "。".encode())  # in order of preference


def truncate_json(blocks: Iterable[bytes]) -> bytes:
    """Return the JSON in `blocks` without the middle of long strings and, if necessary, long arrays' ends."""
    truncator = _JsonTruncator()
    for block in blocks:
        if len(truncator.output) < _MAX_OUTPUT_BYTES:
            truncator.add_block(block)
    return bytes(truncator.output)


class _JsonTruncator:
    def __init__(self) -> None:
        self.output = bytearray()
        self.open_brackets = bytearray()
        self.dropped_array_depth = 0  # the depth of the array whose remaining items are dropped
        self.string: _StringBuffer | None = None
        self.partial_escape = b""

    def add_block(self, block: bytes) -> None:
        block, self.partial_escape = self.partial_escape + block, b""
        position = 0
        while position < len(block):
            if self.string:
                position = self._read_string(self.string, block, position)
            else:
                position = self._read_structure(block, position)

    def _read_string(self, string: _StringBuffer, block: bytes, start: int) -> int:
        body = _STRING_BODY.match(block, start)
        assert body
        end = body.end()
        if not self.dropped_array_depth:
            string.append_bytes(body[0])
        if block[end : end + 1] == b'"':
            if not self.dropped_array_depth:
                self.output += string.get_bytes() + b'"'
            self.string = None
        else:
            self.partial_escape = block[end:]
        return end + 1

    def _read_structure(self, block: bytes, start: int) -> int:
        match = _STRUCTURE.search(block, start)
        delimiter, end = (match[0], match.end()) if match else (b"", len(block))
        if delimiter == b'"':
            self.string = _StringBuffer(is_output_full=len(self.output) > _SHORT_STRINGS_THRESHOLD_BYTES)
        elif delimiter in (b"[", b"{"):
            self.open_brackets += delimiter
        elif delimiter in (b"]", b"}"):
            if self.dropped_array_depth == len(self.open_brackets):
                self.dropped_array_depth, start = 0, (end - 1 if self.dropped_array_depth else start)
            del self.open_brackets[-1:]
        elif (
            delimiter
            and not self.dropped_array_depth
            and len(self.output) > _SHORT_ARRAYS_THRESHOLD_BYTES
            and self.open_brackets[-1:] == b"["
        ):
            self.output += block[start : end - 1]
            self.dropped_array_depth = len(self.open_brackets)
        if not self.dropped_array_depth:
            self.output += block[start:end].strip(b"\0 ")
        return end


class _StringBuffer:
    """The escaped bytes of one string: all of them, or only both ends if it exceeds `max_bytes`."""

    def __init__(self, *, is_output_full: bool) -> None:
        self.kept_end_bytes = _SHORT_KEPT_END_BYTES if is_output_full else _KEPT_END_BYTES
        self.max_bytes = 2 * self.kept_end_bytes if is_output_full else MAX_STRING_BYTES
        self.head = bytearray()
        self.tail = b""
        self.size = 0

    def append_bytes(self, piece: bytes) -> None:
        self.size += len(piece)
        if self.tail:
            self.tail = (self.tail + piece)[-self.kept_end_bytes :]
            return
        self.head += piece
        if self.size > self.max_bytes or (self.size > 2 * self.kept_end_bytes and _BASE64.match(self.head)):
            self.head, self.tail = self.head[: self.kept_end_bytes], bytes(self.head[-self.kept_end_bytes :])

    def get_bytes(self) -> bytes | bytearray:
        if not self.tail:
            return self.head
        head, tail = trim_head_to_boundary(bytes(self.head)), trim_tail_to_boundary(self.tail)
        return rb"%b\n[... %d bytes cut ...]\n%b" % (head, self.size - len(head) - len(tail), tail)


# The redactor cannot recognize a partial secret, so truncate between words and outside PEM blocks.


def trim_head_to_boundary(head: bytes) -> bytes:
    if (begin := head.rfind(b"-----BEGIN ")) > head.rfind(b"-----END "):
        return head[:begin]
    ends = [head.rfind(delimiter) for delimiter in _WORD_BOUNDARIES]
    end = next((end for end in ends if end > len(head) // 2), max(*ends, 0))
    return head[:end].rstrip(b"\\")


def trim_tail_to_boundary(tail: bytes) -> bytes:
    if (end := tail.find(b"-----END ")) >= 0 and b"-----BEGIN " not in tail[:end]:
        return tail[end:]
    starts = [
        start + len(delimiter) for delimiter in _WORD_BOUNDARIES if (start := tail.find(delimiter)) >= 0
    ]
    return tail[next((s for s in starts if s < len(tail) // 2), min(starts, default=len(tail))) :]
