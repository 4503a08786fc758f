"""`.aictx/repo_map/config.json`. A clone is untrusted, so it can set only one bounded limit."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from backstory.core.errors import BackstoryError
from backstory.core.files import read_text, safe_join

MAP_CONFIG_FILE = ".aictx/repo_map/config.json"


class _MapConfigFile(msgspec.Struct):
    max_parse_file_bytes: Annotated[int, msgspec.Meta(ge=1_000, le=10_000_000)] = 512_000


class MapConfig(NamedTuple):
    byte_limit: int
    warnings: list[str]


def read_map_config(root: Path) -> MapConfig:
    """A file that cannot be used gives the defaults and a warning."""
    saved, warnings = _MapConfigFile(), []
    try:
        if (path := safe_join(root, MAP_CONFIG_FILE)).is_file():
            saved = msgspec.json.decode(read_text(path), type=_MapConfigFile)
    except (BackstoryError, OSError, RecursionError, msgspec.DecodeError) as error:
        warnings.append(f"{MAP_CONFIG_FILE} was not used, and the defaults apply: {error}")
    return MapConfig(saved.max_parse_file_bytes, warnings)
