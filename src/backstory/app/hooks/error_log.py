"""The log of hook failures, which never reach the host."""

import os
import time
from contextlib import suppress

from backstory.core.config import get_store_root
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory
from backstory.core.text import strip_control_characters, truncate_line
from backstory.core.timestamps import format_timestamp

ERROR_LOG_NAME = "backstory-hooks.log"
_MAX_LOG_BYTES = 100_000
_MAX_MESSAGE_CHARS = 600


def log_failure(hook_name: str, error: BaseException) -> None:
    with suppress(Exception):
        from traceback import extract_tb

        from backstory.core.redaction import redact

        message = f"{hook_name}: {type(error).__name__}: {error}"
        for frame in extract_tb(error.__traceback__)[-1:]:
            message += f" ({os.path.basename(frame.filename)}:{frame.lineno})"
        _append_line(redact(strip_control_characters(message)))


def log_timeout(hook_name: str, timeout_seconds: float) -> None:
    """Imports nothing: on a machine that is this slow, the host's own timeout is near."""
    with suppress(Exception):
        message = f"{hook_name}: TimeoutError: Timed out after {timeout_seconds:g} seconds."
        _append_line(strip_control_characters(message))


def _append_line(message: str) -> None:
    path = make_private_directory(get_store_root()) / ERROR_LOG_NAME
    if path.exists() and path.stat().st_size > _MAX_LOG_BYTES:
        path.replace(f"{path}.old")
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, PRIVATE_FILE_MODE)) as log:
        log.write(f"{format_timestamp(time.time())} {truncate_line(message, _MAX_MESSAGE_CHARS)}\n".encode())
