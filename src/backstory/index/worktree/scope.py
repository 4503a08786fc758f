"""Which files the index covers, and in which role: `index`, `observe` or `exclude`."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from backstory.core.config import load_user_settings
from backstory.core.git import find_checkout, run_git
from backstory.core.secret_files import POSSIBLE_SECRET_PATTERN, SECRET_FILE_PATTERN, SECRET_TEMPLATE_PATTERN
from backstory.index.formats.errors import IndexConfigError
from backstory.index.formats.paths import CONFIG_FILE, INDEX_FILES
from backstory.index.formats.settings import IndexSettings, ScopeRole, ScopeRule

INDEX_ROLE, OBSERVE_ROLE, EXCLUDE_ROLE = "index", "observe", "exclude"
GUARDED_ROLE = "guarded"  # possibly a secret file: excluded unless it already has an entry
OPTIONAL_ROLE = "optional"  # a test or test resource: observed unless it already has an entry
READABLE_ROLES = (INDEX_ROLE, OBSERVE_ROLE, OPTIONAL_ROLE)

_RUNTIME_DIRS = (
    ".git .aoci .aictx .codegraph .runtime .pm2 pm2 pids mysql-data postgres-data postgresql-data pgdata "
    "pg_wal pg_xact redis-data node_modules __pycache__ .cache .next .nuxt .output third-party-dist "
    "third_party_dist"
)
_RUNTIME_ROOT_DIRS = ("run", "logs")
_SERVER_DATA_PATTERN = r"/(?:mysql|postgres|postgresql|redis)/(?:.*/)?data$"
_RUNTIME_FILE_PATTERN = (
    r"[^/]*\.(?:log|pid|sock|socket|rdb|aof|ibd|frm|sqlite3?|db|tmp|swp|pyc|class|o|dll|dylib|so|exe)"
    r"|[^/]*(?:~|\.backstory-tmp)|ibdata1|\.gitkeep|\.ds_store|thumbs\.db|desktop\.ini"
)
_TEST_SUPPORT_PATTERN = (
    r"(?:test|e2e|cassettes|fixture|__(?:tests|mocks|fixtures|snapshots)__"
    r"|test[-_]?(?:assets|cases|data|files|fixtures?|resources|utils?)"
    r"|src/(?:android|common|functional|integration|jvm|unit)test)/.*"
    r"|conftest\.py|[^/]*[._](?:test|spec)\.(?:[cm]?[jt]sx?|rb)"
)
_BUILT_IN_PATTERNS = (
    _RUNTIME_FILE_PATTERN,
    SECRET_FILE_PATTERN,
    SECRET_TEMPLATE_PATTERN,
    POSSIBLE_SECRET_PATTERN,
    _TEST_SUPPORT_PATTERN,
)
_TEST_GLOBS = (
    "**/tests/** integration-tests/** **/*_test.go **/*_test.py **/*_test.sh **/*_test.ps1 **/*_test.cmd "
    "**/test_*.py **/test-*.sh **/*-test.sh **/*.test.js **/*.test.ts **/*.test.jsx **/*.test.tsx "
    "**/*.spec.js **/*.spec.ts **/*blackbox_test*"
)
_TEST_DATA_GLOBS = "**/testdata/** **/fixtures/** **/golden/** **/snapshots/** **/*.golden **/*.snap"
_MAX_DIRECTORY_DEPTH = 200
_RULE_SOURCE_PRIORITY = {"user": 3, "curation": 2, "profile": 1}


class IndexUserSettings(Struct):
    """`[index]` in the user's settings. A repository cannot opt its own secret files in."""

    secret_files: list[str] = []


class IndexScope:
    def __init__(self, root: Path, settings: IndexSettings) -> None:
        self.root = root
        self.settings = settings
        configured_paths = [
            Path(name).expanduser() for name in load_user_settings("index", IndexUserSettings).secret_files
        ]
        paths = [path.parent.resolve() / path.name for path in configured_paths if path.is_absolute()]
        self.allowed_secret_files = sorted(
            path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)
        )
        self._excluded_dirs = {*_RUNTIME_DIRS.split(), *(name.lower() for name in settings.exclude_dirs)}
        self._excluded_root_dirs = {
            *_RUNTIME_ROOT_DIRS,
            *(name.lower() for name in settings.exclude_root_dirs),
        }
        self._included_cache = {"": True}

    def list_files(self) -> bytes:
        """List tracked and unignored files (all files outside Git). A path may be deleted or a symlink."""
        if find_checkout(self.root):
            return run_git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = []
        for directory, subdirectories, names in os.walk(self.root):
            prefix = "".join(f"{part}/" for part in Path(directory).relative_to(self.root).parts)
            subdirectories[:] = [
                name for name in subdirectories if self._is_directory_included(prefix + name)
            ]
            paths += [f"{prefix}{name}\0" for name in names]
        return os.fsencode("".join(paths))

    def get_role(self, path: str) -> str:
        if not self._is_directory_included(path.rpartition("/")[0]) or path in INDEX_FILES:
            return EXCLUDE_ROLE
        if not path.isascii() and re.search("[\ud800-\udfff]", path):  # not UTF-8, so no file could name it
            return EXCLUDE_ROLE
        if path in self.allowed_secret_files:
            return INDEX_ROLE
        runtime_file, secret, template, possible_secret, test_support = range(len(_BUILT_IN_PATTERNS))
        pattern_indexes = self._match_patterns(path.encode()) or ()
        if runtime_file in pattern_indexes or (secret in pattern_indexes and template not in pattern_indexes):
            return EXCLUDE_ROLE
        profile, rule_offset = self.settings.managed_scope.profile, len(_BUILT_IN_PATTERNS)
        role = EXCLUDE_ROLE if profile == "custom" else INDEX_ROLE
        if profile == "production" and test_support in pattern_indexes:
            role = OPTIONAL_ROLE
        for rule in (
            self._rules[index - rule_offset] for index in sorted(pattern_indexes) if index >= rule_offset
        ):
            if not any(_matches_exception(path, exception) for exception in rule.exceptions or ()):
                role = rule.action
                break
        if possible_secret in pattern_indexes and template not in pattern_indexes:
            return GUARDED_ROLE if role in (INDEX_ROLE, OPTIONAL_ROLE) else EXCLUDE_ROLE
        return role

    def _is_directory_included(self, directory: str) -> bool:
        """False if `directory` or a parent is excluded, or it exceeds `_MAX_DIRECTORY_DEPTH`."""
        is_included = self._included_cache.get(directory)
        if is_included is None and directory.count("/") >= _MAX_DIRECTORY_DEPTH:
            return False
        if is_included is None:
            parent, _, name = directory.rpartition("/")
            lowered = directory.lower()
            is_included = self._included_cache[directory] = self._is_directory_included(parent) and not (
                name.lower() in self._excluded_dirs
                or lowered in self._excluded_dirs
                or lowered in self._excluded_root_dirs
                or (lowered.endswith("/data") and re.search(_SERVER_DATA_PATTERN, lowered))
            )
        return is_included

    @cached_property
    def _rules(self) -> list[ScopeRule]:
        """The enabled rules, highest priority first."""
        policy = self.settings.managed_scope
        rules = [rule for rule in policy.rules or () if rule.enabled]
        rules += [
            ScopeRule(
                action="exclude",
                pattern=path,
                pattern_kind="glob" if "*" in path else "directory",
                source="curation",
            )
            for path in self.settings.curation_exclude
        ]
        if policy.profile == "production":
            rules += _build_glob_rules("observe", _TEST_GLOBS.split(), "profile") + _build_glob_rules(
                "exclude", _TEST_DATA_GLOBS.split(), "profile"
            )
        rules.sort(key=lambda rule: (_RULE_SOURCE_PRIORITY.get(rule.source, 0), rule.order))
        names = [name if "/" in name else f"**/{name}" for name in self.settings.exclude_files]
        return _build_glob_rules("exclude", names, "safety") + rules[::-1]

    @cached_property
    def _match_patterns(self) -> Callable[[bytes], list[int] | None]:
        """A function from a path to the indexes of matching patterns. RE2 matches any rule in linear time."""
        import re2

        patterns = re2.Set.FullMatchSet()
        for names in _BUILT_IN_PATTERNS:
            patterns.Add(f"(?is)(?:.*/)?(?:{names})")
        try:
            for rule in self._rules:
                patterns.Add(_translate_pattern(rule.pattern, rule.pattern_kind))
            patterns.Compile()
        except re2.error:
            raise IndexConfigError(
                f"The scope patterns in {CONFIG_FILE} exceed the regular expression size limit.",
                "Use fewer or shorter patterns.",
            ) from None
        return patterns.Match  # type: ignore[no-any-return]


def parse_file_listing(listing: bytes) -> list[str]:
    """Return sorted, unique paths. Git lists a conflicted file once for each stage."""
    return sorted(dict.fromkeys(os.fsdecode(listing).split("\0")[:-1]))


def exclude_symlinked_directories(root: Path, paths: Iterable[str]) -> list[str]:
    """Git still lists the tracked files of a directory that has been replaced by a symlink."""
    is_real_cache = {"": True}

    def is_real(directory: str) -> bool:
        if directory not in is_real_cache:
            is_real_cache[directory] = is_real(directory.rpartition("/")[0]) and not os.path.islink(
                f"{root}/{directory}"
            )
        return is_real_cache[directory]

    return [path for path in paths if is_real(path.rpartition("/")[0])]


def _build_glob_rules(action: ScopeRole, patterns: list[str], source: str) -> list[ScopeRule]:
    return [ScopeRule(action=action, pattern=pattern, source=source) for pattern in patterns]


def _translate_pattern(text: str, kind: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"} if kind == "glob" else {}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", text.removeprefix("./").rstrip("/"))
    body = "".join(wildcards.get(part) or re.escape(part) for part in parts)
    return f"(?s){body}(?:/.*)?" if kind == "directory" else f"(?s){body}"


def _matches_exception(path: str, exception: str) -> bool:
    import re2

    return re2.fullmatch(_translate_pattern(exception, "glob") + "(?:/.*)?", path) is not None
