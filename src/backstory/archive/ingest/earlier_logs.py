"""Decides whether logs that predate a checkout concern its code, as after a fresh clone or a late `git init`.

The alternative is a deleted repository that had the same path, whose history must not pass to the new one.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from backstory.archive.model.checkout_registry import CheckoutRecord
from backstory.archive.model.events import LogSource
from backstory.archive.model.repository_resolver import RepositoryResolver

_MAX_SAMPLED_LOGS = 30
_MAX_SAMPLE_BYTES = 500_000
_MAX_SAMPLED_PATHS = 200
# Alternative minimums for the count and the share of paths that exist. Old logs name files that are gone.
_MIN_EXISTING_PATHS = ((2, 0.5), (10, 0.2))
_COMMON_STEMS = frozenset(
    [
        "readme",
        "license",
        "changelog",
        "contributing",
        "claude",
        "agents",
        "gemini",
        "package",
        "package-lock",
        "tsconfig",
        "pyproject",
        "setup",
        "requirements",
        "cargo",
        "go",
        "pom",
        "settings",
        "config",
        "main",
        "index",
        "app",
        "lib",
        "__init__",
    ]
)


def adopt_earlier_logs(resolver: RepositoryResolver, sources: Iterable[tuple[LogSource, int]]) -> None:
    """`sources` pairs each session with the modification time of its log, in nanoseconds."""
    log_paths: dict[CheckoutRecord, list[str]] = {}
    for source, modified_ns in sources:
        identity = resolver.identify_on_disk(source.cwd)
        is_undecided = resolver.is_newer_than_log(identity, modified_ns) and not source.version
        if identity.checkout and is_undecided and not resolver.find_previous_checkout(identity):
            log_paths.setdefault(identity.checkout, []).append(source.path)
    for checkout, paths in log_paths.items():
        sample = b"\n".join(map(_read_sample, paths[-_MAX_SAMPLED_LOGS:])).decode(errors="replace")
        if _names_existing_files(sample, checkout) or _names_remote(sample, checkout):
            resolver.adopt_earlier_logs(checkout)


def _names_remote(sample: str, checkout: CheckoutRecord) -> bool:
    host, _, path = checkout.repository.partition("/")
    url_pattern = rf"(?i){re.escape(host)}[:/]{re.escape(path)}(?![\w-])"
    return checkout.repository != checkout.checkout_key and bool(re.search(url_pattern, sample))


def _names_existing_files(sample: str, checkout: CheckoutRecord) -> bool:
    separator = r"(?:/|\\\\)"  # JSON escapes a backslash
    root = separator.join(map(re.escape, re.split(r"[/\\]", checkout.worktree)))
    matches = re.findall(rf"{root}((?:{separator}[\w.@+-]+)+\.\w+)", sample)
    names = dict.fromkeys(name.replace("\\\\", "/") for name in matches)
    distinctive = [name for name in names if PurePosixPath(name).stem.lower() not in _COMMON_STEMS]
    exists = [os.path.isfile(checkout.worktree + name) for name in distinctive[-_MAX_SAMPLED_PATHS:]]
    return any(sum(exists) >= max(count, share * len(exists)) for count, share in _MIN_EXISTING_PATHS)


def _read_sample(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(_MAX_SAMPLE_BYTES)
    return b""
