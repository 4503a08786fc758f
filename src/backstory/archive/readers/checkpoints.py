"""The checkpoint format: a position, a fingerprint of the content before it, and the parser state."""

from collections.abc import Callable

import msgspec

from backstory.archive.model.events import RewrittenError

_CHECKPOINT_VERSION = 2  # a checkpoint of another version causes a full re-read of the log


def encode_checkpoint(position: int, fingerprint: int, state: object) -> bytes:
    return msgspec.msgpack.encode((_CHECKPOINT_VERSION, position, fingerprint, state))


def decode_checkpoint[T](
    checkpoint: bytes, state_type: type[T], compute_fingerprint: Callable[[int], int]
) -> tuple[int, T]:
    try:
        version, position, fingerprint, fields = msgspec.msgpack.decode(checkpoint)
        state = msgspec.convert(fields, state_type)
    except ValueError, TypeError:
        raise RewrittenError from None
    if version != _CHECKPOINT_VERSION or fingerprint != compute_fingerprint(position):
        raise RewrittenError
    return position, state
