"""The store root and the user's own settings. Nothing in a repository can change either."""

import os
from pathlib import Path
from typing import Any

from backstory.core.errors import BackstoryError
from backstory.core.files import read_text

SETTINGS_TABLES = ("agents", "archive", "database", "hooks", "index", "prices", "semantic", "team")


def get_store_root() -> Path:
    """`$AICX_HOME`, else `[storage] home` in aicx's config, else `~/.aicx`."""
    default = Path.home() / ".aicx"
    configured = os.environ.get("AICX_HOME")
    configured = configured or read_toml(default / "config.toml").get("storage", {}).get("home")
    return Path(configured).expanduser().absolute() if configured else default


def get_settings_path(root: Path | None = None) -> Path:
    return (root or get_store_root()) / "backstory.toml"


def load_user_settings[T](section: str, struct_type: type[T], root: Path | None = None) -> T:
    """One table of the user's settings, checked against a `msgspec.Struct` whose fields have defaults."""
    import msgspec

    path = get_settings_path(root)
    settings = read_toml(path)
    for name, table in settings.items():  # ignoring a misplaced `exclude` would archive what it names
        if name not in SETTINGS_TABLES or not isinstance(table, dict):
            cause = f"`{name}` at the top level of {path} is not a settings table."
            raise BackstoryError(cause, f"Put each key in one of these tables: {', '.join(SETTINGS_TABLES)}.")
    try:
        return msgspec.convert(settings.get(section, {}), struct_type)
    except msgspec.ValidationError as error:
        raise BackstoryError(f"[{section}] in {path} is not valid: {error}.", "Edit that file.") from None


def set_user_setting(section: str, key: str, value: object, root: Path | None = None) -> None:
    """Set one key, or remove it if `value` is None. Comments, layout and a symlink are preserved."""
    import tomlkit

    from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, write_atomic

    if value is not None and section not in SETTINGS_TABLES:
        raise BackstoryError(f"Unknown settings table {section!r}.", f"Use {', '.join(SETTINGS_TABLES)}.")
    path = Path(os.path.realpath(get_settings_path(root)))
    if not isinstance(read_toml(path).get(section, {}), dict):
        raise BackstoryError(f"`{section}` in {path} is a value; expected a table.", "Edit that file.")
    text = path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    document = tomlkit.parse(text.removeprefix(bom).replace("\r\n", "\n").replace("\r", "\n"))
    if value is None:
        document.get(section, {}).pop(key, None)
    else:
        document.setdefault(section, tomlkit.table())[key] = value
    edited = bom + tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
    make_private_directory(path.parent)
    write_atomic(path, edited.encode(errors="surrogateescape"), mode=None if text else PRIVATE_FILE_MODE)


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    import tomllib

    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BackstoryError(f"{path} is not valid TOML: {error}.", "Edit that file.") from None
