"""Decide what a `why` target names, and query the index, the records, the archive and Git about it."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.search_request import check_positive
from backstory.app.synced_archive import open_synced_archive
from backstory.app.why import commits
from backstory.app.why.attribution import find_commit_creation
from backstory.app.why.lines import add_line_history, read_source_lines
from backstory.app.why.memory import add_path_memory, catch_read_errors, explain_table
from backstory.app.why.results import LineRange, WhyResult
from backstory.app.why.revisions import add_revision_history, resolve_revisions
from backstory.app.why.sessions import PathNames, find_session_edits
from backstory.app.why.symbols import SYMBOL_PATTERN, find_definition
from backstory.app.why.targets import PathTarget, parse_path_target
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, read_git_paths
from backstory.index.formats.entry import is_table_key
from backstory.index.formats.paths import find_nearest_index

# Unless a file has such a name, these can only be revisions.
_REVISION_PATTERN = r"[0-9a-f]{7,64}|HEAD\b.*|.*[~^].*|[^./].*\.\..*|\.\.[^/\\]+"


def explain_target(
    root: Path,
    target: str,
    *,
    limit: int = 5,
    sync: bool = True,
    team: bool = False,
    directory: Path | None = None,
) -> WhyResult:
    """Explain a path, lines, a symbol, a table, a commit or a range. `directory` is the caller's."""
    check_positive("limit", limit)
    explainer = _Explainer(root, directory or root, limit, sync=sync, team=team)
    return explainer.explain(target.strip())


class _Explainer:
    def __init__(self, root: Path, directory: Path, limit: int, *, sync: bool, team: bool) -> None:
        self._root, self._directory, self._limit = root, directory, limit
        self._sync, self._team = sync, team

    def explain(self, target: str) -> WhyResult:
        if is_table_key(target):
            return self._explain_table(target) or self._raise_not_found(target)
        parsed = parse_path_target(self._root, self._directory, target)
        if os.path.lexists(self._root / parsed.paths[0]):
            return self._explain_existing_path(parsed)
        if re.fullmatch(_REVISION_PATTERN, target) and (result := self._explain_revisions(target)):
            return result
        recorded_result = None
        for path in parsed.paths:
            result = self._explain_path(path)
            if result.exists or result.entry or result.commits or result.sessions:
                return result
            if any(path in record.files for record in result.records):
                recorded_result = recorded_result or result
        return (
            self._explain_table(target)
            or recorded_result
            or self._explain_symbol(target)
            or self._explain_revisions(target)
            or self._raise_not_found(target)
        )

    def _explain_existing_path(self, target: PathTarget) -> WhyResult:
        path = target.paths[0]
        if target.symbol:
            return self._explain_symbol(target.symbol, path) or self._raise_not_found(
                f"{path}:{target.symbol}"
            )
        if not target.lines:
            return self._explain_path(path)
        first, last = target.lines
        line_count = len(read_source_lines(self._root, path))
        if first <= line_count:
            return self._explain_lines(LineRange(path, first, min(last, line_count)))
        result = self._explain_path(path)  # as for a line number from an old traceback
        result.caveats.append(f"The file has {line_count} lines, so this is its history, not line {first}'s.")
        return result

    def _explain_path(self, path: str) -> WhyResult:
        root, limit = self._root, self._limit
        is_directory = os.path.isdir(root / path)
        result, history = (
            WhyResult(kind="folder" if is_directory else "file", path=path),
            commits.PathHistory(),
        )
        with catch_read_errors(result.caveats, "Git"):
            if find_checkout(root) and commits.has_commits(root):
                result.path = commits.resolve_current_path(root, path)
                history = commits.read_path_history(root, result.path, is_directory=is_directory)
        result.exists, result.former_paths = os.path.lexists(root / result.path), list(history.former_paths)
        result.commits = [commits.summarize_commit(*entry) for entry in history.commits[:limit]]
        result.left_out["commits"] = len(history.commits[limit:])
        if history.is_truncated:
            result.caveats.append(commits.SHALLOW_CAVEAT)
        if not history.follows_renames:
            result.caveats.append("Renames are not followed, since this clone lacks old versions of files.")
        key = result.path + "/" * is_directory
        add_path_memory(root, result, key, limit)
        with catch_read_errors(result.caveats, "The archive"):
            archive = self._open_archive(result)
            names = PathNames(key, history.since, history.former_paths)
            result.sessions, result.left_out["sessions"] = find_session_edits(archive, names, limit)
            if archive.is_partial and archive.sync_warning:
                result.caveats.append(archive.sync_warning)
            for summary, (commit, _) in zip(result.commits, history.commits, strict=False):
                creation = find_commit_creation(archive, commit)
                summary.session_id = creation.session.name if creation else None
        return result

    def _explain_lines(self, line_range: LineRange) -> WhyResult:
        result = WhyResult(kind="lines", path=line_range.path, lines=(line_range.first, line_range.last))
        add_path_memory(self._root, result, result.path, self._limit)
        with catch_read_errors(result.caveats, "The history of these lines"):
            add_line_history(self._open_archive(result), result, line_range, self._limit)
        return result

    def _explain_symbol(self, symbol: str, path: str = "") -> WhyResult | None:
        if not (
            re.fullmatch(SYMBOL_PATTERN, symbol) and (lines := find_definition(self._root, symbol, path))
        ):
            return None
        result = self._explain_lines(lines)
        result.symbol = symbol
        return result

    def _explain_revisions(self, target: str) -> WhyResult | None:
        if (revisions := resolve_revisions(self._root, target)) is None:
            return None
        result = WhyResult(kind="range" if ".." in target else "commit", path=target)
        add_revision_history(self._open_archive(result), result, revisions, self._limit)
        return result

    def _explain_table(self, target: str) -> WhyResult | None:
        from backstory.index.lookup.table_report import build_table_report

        index_directory = find_nearest_index(self._root, self._directory)
        table = build_table_report(index_directory, target)
        return explain_table(self._root, index_directory, table, self._limit) if table else None

    def _open_archive(self, result: WhyResult) -> ScopedArchive:
        archive, sync_warning = self._synced_archive
        result.caveats += [sync_warning] if sync_warning else []
        return archive

    @cached_property
    def _synced_archive(self) -> tuple[ScopedArchive, str]:
        return open_synced_archive(self._root, sync=self._sync, team=self._team)

    def _raise_not_found(self, target: str) -> NoReturn:
        suffix = "/" + target.rpartition("/")[2].lower()
        tracked = read_git_paths(self._root, "ls-files", "-z") if find_checkout(self._root) else []
        similar_paths = [path for path in tracked if f"/{path.lower()}".endswith(suffix)][:5]
        suggestion = f"Did you mean {' or '.join(similar_paths)}?" if similar_paths else ""
        raise BackstoryError(
            f"No file, directory or table here is or was called {target}, and it is no symbol or commit.",
            suggestion or "`backstory locate WORDS` finds files.",
        )
