"""Resolve the DSN or SQLite file of a source.

A repository is untrusted. Without a grant it may use only a variable named `AOCI_DB_*_DSN` or a SQLite file
inside itself. Any other variable or file, and any command, must be granted in the user's settings to that
repository's directory, so a clone that copies a source id does not inherit the grant.
"""

import os
import re
from pathlib import Path

import msgspec

from backstory.core.config import get_settings_path, load_user_settings, set_user_setting
from backstory.core.credentials import fetch_credential, validate_credential_command
from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join
from backstory.core.git import find_checkout
from backstory.index.database.sources import DatabaseSource

_SETTINGS_SECTION = "database"
_UNRESTRICTED_VARIABLE = re.compile(r"AOCI_DB_[A-Z0-9_]+_DSN")


class AccessGrant(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    credential_env: str = ""
    credential_command: str | list[str] = ""
    path: str = ""


class AccessStatus(msgspec.Struct):
    """The credential provider of a source. Computing it runs no command and opens no file."""

    source_id: str
    provider: str  # environment, command or file
    reference: str
    ready: bool
    next_step: str = ""


def get_access_status(root: Path, source: DatabaseSource) -> AccessStatus:
    grant = _load_grants(root).get(source.source_id, AccessGrant())
    provider, reference = ("file", source.path) if source.path else ("environment", source.credential_env)
    required = _get_required_grant(root, source)
    is_granted = required.path in ("", grant.path) and required.credential_env in ("", grant.credential_env)
    if is_granted and (source.path or os.environ.get(source.credential_env, "").strip()):
        return AccessStatus(source.source_id, provider, reference, True)
    if grant.credential_command and not source.path:
        return AccessStatus(source.source_id, "command", str(get_settings_path()), True)
    next_step = f"Set {source.credential_env} to its DSN."
    if not is_granted:
        next_step = (
            f"The repository requests {required.path or required.credential_env}. To allow that, "
            f"run `backstory database source access --source {source.source_id} --allow`."
        )
    return AccessStatus(source.source_id, provider, reference, False, next_step)


def grant_access(
    root: Path, source: DatabaseSource, command: str = "", *, include_declared: bool = True
) -> None:
    """Grant `command`, if given. With `include_declared`, also grant the source's variable or file."""
    grants = _load_grants(root)
    previous_grant = grants.get(source.source_id, AccessGrant())
    grant = _get_required_grant(root, source) if include_declared else msgspec.structs.replace(previous_grant)
    grant.credential_command = command or previous_grant.credential_command
    if grant != previous_grant:
        set_user_setting(
            _SETTINGS_SECTION,
            _get_repository_key(root),
            msgspec.to_builtins(grants | {source.source_id: grant}),
        )


def validate_command(source: DatabaseSource, command: str) -> None:
    if source.path:
        raise BackstoryError("A SQLite source needs no credential.")
    validate_credential_command(command)


def resolve_location(root: Path, source: DatabaseSource) -> str:
    """Return the DSN or the SQLite path. The result must never be stored, logged or shown."""
    access = get_access_status(root, source)
    if not access.ready:
        raise BackstoryError(f"Source {source.source_id} has no usable credential or file.", access.next_step)
    if access.provider == "file":
        return os.path.realpath(root / source.path)
    if access.provider == "environment":
        return os.environ[source.credential_env].strip()
    return fetch_credential(
        _load_grants(root)[source.source_id].credential_command, f"source {source.source_id}"
    )


def _get_required_grant(root: Path, source: DatabaseSource) -> AccessGrant:
    """Return the grant for the variable or file of `source`; it is empty if none is required."""
    if not source.path:
        is_unrestricted = _UNRESTRICTED_VARIABLE.fullmatch(source.credential_env)
        return AccessGrant() if is_unrestricted else AccessGrant(credential_env=source.credential_env)
    if source.path.replace("\\", "/").startswith(
        "//"
    ):  # On Windows, resolving a UNC path authenticates to that host.
        return AccessGrant(path=source.path)
    try:
        safe_join(root, source.path)
    except BackstoryError:
        return AccessGrant(path=os.path.realpath(root / source.path))
    return AccessGrant()


def _load_grants(root: Path) -> dict[str, AccessGrant]:
    return load_user_settings(_SETTINGS_SECTION, dict[str, dict[str, AccessGrant]]).get(
        _get_repository_key(root), {}
    )


def _get_repository_key(root: Path) -> str:
    checkout = find_checkout(root)
    return str(checkout.main_root / root.relative_to(checkout.root) if checkout else root)
