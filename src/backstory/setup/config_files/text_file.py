"""Edit a user's file as LF text, preserving its BOM and line endings."""

from codecs import BOM_UTF8
from collections.abc import Callable
from pathlib import Path

from backstory.core.errors import BackstoryError


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read_if_exists(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def parse_file[T](path: Path, data: bytes, parse: Callable[[str], T]) -> T:
    """Call `parse` on the decoded `data`. A parse error is raised with `path` in its message."""
    try:
        if b"\0" in data:
            raise ValueError("it is not UTF-8 text")
        text = decode_text(data.removeprefix(BOM_UTF8))
        return parse(text.replace("\r\n", "\n") if _is_crlf(data) else text)
    except (ValueError, RecursionError) as error:
        raise BackstoryError(
            f"{path} cannot be edited: {error}.", "Correct that file, then try again."
        ) from None
    except BackstoryError as error:
        raise BackstoryError(f"{path}: {error.cause}", error.fix) from None


def apply_edit(path: Path, data: bytes, edit: Callable[[str], str]) -> bytes:
    changed = encode_text(parse_file(path, data, edit))
    bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
    return bom + (changed.replace(b"\n", b"\r\n") if _is_crlf(data) else changed)


def _is_crlf(data: bytes) -> bool:
    """Mixed line endings count as LF, since converting them could not be undone."""
    return 0 < data.count(b"\r\n") == data.count(b"\n")
