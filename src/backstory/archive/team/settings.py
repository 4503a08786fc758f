"""The `[team]` table of the user's settings: the cluster and the shared repositories."""

import re
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct, structs

from backstory.core.config import load_user_settings, set_user_setting
from backstory.core.errors import BackstoryError

CREDENTIAL_VARIABLE = "BACKSTORY_TEAM_AUTH"


class TeamSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    urls: list[str] = []  # nodes of one cluster
    index: str = "backstory"
    machine: str = ""
    ca_file: str = ""
    credential_command: str | list[str] = ""
    share: list[str] = []  # Repositories, as `documents.get_share_key` returns them

    def validate(self) -> None:
        for url in self.urls:
            _check_url(url)
        if self.ca_file and not Path(self.ca_file).expanduser().is_file():
            raise BackstoryError(f"There is no file {self.ca_file}.", "Connect with another ca_file.")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,99}", self.index):
            raise BackstoryError(f"{self.index!r} cannot name an index.", "Use a-z, 0-9, dots and dashes.")
        if not re.fullmatch(r"\w[\w.-]{0,62}", self.machine):
            fix = "Use up to 63 letters, digits, dots and dashes."
            raise BackstoryError(f"{self.machine!r} cannot name a machine.", fix)


def load_team_settings(root: Path) -> TeamSettings:
    return load_user_settings("team", TeamSettings, root)


def is_connected(root: Path) -> bool:
    return bool(load_team_settings(root).urls)


def require_team_settings(root: Path) -> TeamSettings:
    settings = load_team_settings(root)
    if not settings.urls:
        raise BackstoryError("No team cluster is connected.", "Run `backstory team connect URL`.")
    return settings


def save_team_settings(root: Path, settings: TeamSettings) -> None:
    old, default = load_team_settings(root), TeamSettings()
    for name, value in reversed(
        structs.asdict(settings).items()
    ):  # Reversed, so that `share` is written first
        if value != getattr(old, name):
            set_user_setting("team", name, None if value == getattr(default, name) else value, root)


def _check_url(url: str) -> None:
    if "@" in url or "?" in url:  # it may hold a password, so it is not repeated
        fix = f"Put credentials in {CREDENTIAL_VARIABLE}, or set credential_command."
        raise BackstoryError("The cluster's URL may hold no user, password or query.", fix)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\\#]", url):
        raise BackstoryError(f"{url!r} is not a cluster's URL.", "Write it as https://HOST:9200.")
    if parts.scheme == "http" and not _is_loopback(parts.hostname or ""):
        raise BackstoryError(f"{url} is not encrypted.", "Use https://; plain HTTP is for loopback only.")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
