"""Convert the URIs that editors log to paths."""

import re
from urllib.parse import unquote, urlsplit


def to_path(location: str) -> str:
    """Return the path of a `file:` or `vscode-remote:` URI. A path is returned as it is."""
    path = unquote(urlsplit(location).path) if "://" in location else location
    return path[1:] if re.match(r"/[A-Za-z]:", path) else path
