"""Reads a checkout's remote and normalizes it, so that every URL of one repository gives the same key.

The configuration files are parsed here because starting Git or SSH would double the duration of a hook.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from backstory.core.files import read_text

_LOGIN = r"(?:[^/]*@|[^/@]*:[^@]*[^/]@)?"  # a password may contain a slash
_URL = rf"(?!file:)[\w+.-]+://{_LOGIN}(?P<host>\[[^]/]+\]|[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)(?:[?#].*)?"
_SCP_URL = r"(?:[^/]*@)?(?P<host>[^/:\\]{2,}):(?!//)(?P<path>.+)"  # one letter would be a Windows drive
_GIT_CONFIG_LINE = r'(?m)^[ \t]*(?:\[(\w+)(?: "(.*?)")?\])?[ \t]*(?:([\w-]+)[ \t]*=[ \t]*"?([^"\n#;]*))?'
_MAX_INCLUDE_DEPTH = 5
_FORGE_HOSTS = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "ssh.dev.azure.com": "dev.azure.com",
}


class Remote(NamedTuple):
    project: str  # `org/repo`
    repository: str  # `host/full/path`


class _GitSetting(NamedTuple):
    name: str  # `section.key` in lower case
    subsection: str
    value: str


def read_remotes(git_directory: Path) -> list[Remote]:
    """Return `origin`, else the first remote: fully resolved, then as spelled at each earlier step."""
    settings = list(_read_git_config(git_directory / "config"))
    urls = [setting for setting in settings if setting.name == "remote.url"]
    if not urls:
        return []
    url = next((setting for setting in urls if setting.subsection == "origin"), urls[0]).value
    config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    for path in (f"{config_home}/git/config", os.environ.get("GIT_CONFIG_GLOBAL") or "~/.gitconfig"):
        settings += _read_git_config(Path(os.path.expanduser(path)))
    rewritten_url = _apply_instead_of(url, settings)
    remotes = (parse_remote(rewritten_url), parse_remote(url, resolve_alias=False))
    return list(dict.fromkeys(filter(None, remotes)))


def parse_remote(url: str, *, resolve_alias: bool = True) -> Remote | None:
    """Return None if `url` is empty or a local path. `resolve_alias` applies the SSH configuration."""
    url = re.sub(r"^\w+::", "", url)  # the name of a remote helper
    match = re.fullmatch(_URL, url) or re.fullmatch(_SCP_URL, url)
    if not match:
        return None
    host = match["host"].lower()
    if resolve_alias and not url.startswith(("http:", "https:", "git:")):
        host = _resolve_ssh_alias(host)
    host = _FORGE_HOSTS.get(host, host)
    path = match["path"].replace("%20", " ").rstrip("/").removesuffix(".git")
    segments = [segment for segment in path.split("/") if segment]
    if host == "dev.azure.com":  # its HTTPS and SSH URLs add different segments to the same path
        segments = [segment for segment in segments if segment not in ("_git", "v3")]
    if not segments:
        return None
    owner = "-".join(segments[:-1]) or host
    project = f"{to_directory_name(owner)}/{to_directory_name(segments[-1])}"
    return Remote(project, "/".join([host, *segments]).lower())


def to_directory_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "unknown"


def _apply_instead_of(url: str, settings: list[_GitSetting]) -> str:
    rules = [rule for rule in settings if rule.name == "url.insteadof" and url.startswith(rule.value)]
    rule = max(rules, key=lambda rule: len(rule.value), default=None)
    return rule.subsection + url.removeprefix(rule.value) if rule else url


def _read_git_config(path: Path, depth: int = 0) -> Iterator[_GitSetting]:
    section = subsection = ""
    for new_section, new_subsection, key, value in re.findall(_GIT_CONFIG_LINE, _read_optional_text(path)):
        if new_section:
            section, subsection = new_section, new_subsection
        setting = _GitSetting(f"{section}.{key}".lower(), subsection, value.strip())
        if setting.name == "include.path" and depth < _MAX_INCLUDE_DEPTH:
            yield from _read_git_config(path.parent / os.path.expanduser(setting.value), depth + 1)
        elif setting.value:
            yield setting


def _resolve_ssh_alias(host: str) -> str:
    applies = True
    for keyword, arguments in _read_ssh_config(Path.home() / ".ssh" / "config"):
        if keyword in ("host", "match"):
            patterns = arguments if keyword == "host" else []
            matching = [pattern for pattern in patterns if fnmatchcase(host, pattern.lower().lstrip("!"))]
            applies = bool(matching) and not any(pattern.startswith("!") for pattern in matching)
        elif keyword == "hostname" and applies:
            host_name = arguments[0].lower().replace("%h", host)
            # Tunnels to different servers all have a loopback address.
            return host if host_name in ("localhost", "127.0.0.1", "::1") else host_name
    return host


def _read_ssh_config(path: Path, depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    for keyword, value in re.findall(r'(?m)^[ \t]*(\w+)[ \t=]+"?([^\s"#][^\n#]*)', _read_optional_text(path)):
        arguments = value.replace('"', "").split()
        if keyword.lower() != "include":
            yield keyword.lower(), arguments
        elif depth < _MAX_INCLUDE_DEPTH:
            from glob import glob

            for pattern in arguments:
                for name in sorted(glob(str(Path.home() / ".ssh" / os.path.expanduser(pattern)))):
                    yield from _read_ssh_config(Path(name), depth + 1)


def _read_optional_text(path: Path) -> str:
    return read_text(path) if os.path.isfile(path) and os.access(path, os.R_OK) else ""
