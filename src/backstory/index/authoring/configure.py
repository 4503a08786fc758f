"""List and change settings by dotted key: the repository's index settings, or the user's own."""

import json
from pathlib import Path
from typing import Any

import msgspec

from backstory.core.config import get_settings_path, read_toml, set_user_setting
from backstory.core.files import safe_join, write_atomic
from backstory.core.redaction import redact_values
from backstory.index.formats import json_codec
from backstory.index.formats.errors import IndexConfigError
from backstory.index.formats.paths import (
    CONFIG_FILE,
    LOCAL_CONFIG_FILE,
    LOCAL_CONFIG_KEYS,
    read_index_config,
    read_index_file,
    read_json_object,
)
from backstory.index.formats.settings import (
    CONFIG_VERSION,
    IndexSettings,
    load_index_settings,
    parse_settings,
)
from backstory.index.storage.loader import require_index
from backstory.index.storage.transaction import commit_files, lock_for_writing


def list_settings(root: Path, *, user: bool = False) -> dict[str, Any]:
    """The user's settings as written; the repository's with their defaults filled in."""
    if user:
        return {
            key: redact_values(value, key)
            for key, value in _flatten_table(read_toml(get_settings_path())).items()
        }
    effective = msgspec.to_builtins(load_index_settings(root))
    return _flatten_table(redact_values(read_index_config(root))) | _flatten_table(effective)


def get_setting(root: Path, key: str, *, user: bool = False) -> Any:
    settings = list_settings(root, user=user)
    if key in settings:
        return settings[key]
    if section := {name: value for name, value in settings.items() if name.startswith(f"{key}.")}:
        return section
    raise IndexConfigError(f"{key} is not set.", "`backstory config list` shows the keys that are set.")


def set_setting(root: Path, key: str, text: str | None, *, user: bool = False, local: bool = False) -> None:
    """`text` is JSON or a bare string; None restores the default."""
    value = None if text is None else _parse_value(text)
    if user:
        section, _, name = key.partition(".")
        if not section or not name or "." in name:
            raise IndexConfigError(
                f"{key!r} is not a user setting.", "Write section.key, such as index.secret_files."
            )
        set_user_setting(section, name, value)
        return
    require_index(root)
    defaults = _flatten_table(msgspec.to_builtins(IndexSettings()))
    if key not in defaults:
        raise IndexConfigError(
            f"{key} is not a setting that can be changed here.", f"These can: {', '.join(defaults)}."
        )
    top_level_key = key.partition(".")[0]
    if local and top_level_key not in LOCAL_CONFIG_KEYS:
        raise IndexConfigError(
            f"{key} cannot be set for one clone.", f"These can: {', '.join(LOCAL_CONFIG_KEYS)}."
        )
    if isinstance(defaults[key], list) and isinstance(value, str):
        value = [item.strip() for item in value.split(",") if item.strip()]
    change_config(root, key, value, local=local)
    if (
        not local
        and top_level_key in LOCAL_CONFIG_KEYS
        and top_level_key in read_json_object(root, LOCAL_CONFIG_FILE)
    ):
        change_config(root, top_level_key, None, local=True)  # it would hide the value just set


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _flatten_table(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flatten_table(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def change_config(root: Path, key: str, value: object, *, local: bool = False) -> None:
    """Set one dotted key, or remove it if `value` is None. Every other key is kept."""
    name = LOCAL_CONFIG_FILE if local else CONFIG_FILE
    with lock_for_writing(root):
        old_data = read_index_file(root, name)
        config = (
            json_codec.decode_object(old_data, name, IndexConfigError)
            if old_data
            else {"version": CONFIG_VERSION}
        )
        *parents, leaf_key = key.split(".")
        table: dict[str, Any] = config
        for parent in parents:
            if not isinstance(table.get(parent), dict):
                table[parent] = {}
            table = table[parent]
        table[leaf_key] = value
        if value is None:
            del table[leaf_key]
        parse_settings(config)
        if local:
            write_atomic(safe_join(root, name), json_codec.encode_json(config))
        else:
            commit_files(root, {name: old_data}, {name: json_codec.encode_json(config)})
