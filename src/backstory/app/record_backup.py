"""The step that every command and hook runs to protect private records that another program wrote."""

from contextlib import suppress
from pathlib import Path

from backstory.continuity.storage.signature import is_signature_current
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout


def protect_private_records(directory: str | Path, timeout_seconds: float | None = None) -> None:
    with suppress(BackstoryError, OSError):  # the caller's own work continues, and the next call tries again
        if (checkout := find_checkout(directory)) and not is_signature_current(checkout):
            from backstory.continuity.portability.backup import back_up_records

            back_up_records(checkout, timeout_seconds)
