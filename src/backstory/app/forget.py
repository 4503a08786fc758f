"""Forget a text or a session in the archive, and in a repository's records and generated artifacts."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from backstory.app.artifacts.rendering import get_session_references
from backstory.app.artifacts.writer import ARTIFACTS_DIRECTORY, PAGE_BLOCK
from backstory.archive.ingest.sync_run import ProgressCallback
from backstory.archive.operations.forget.command import AffectedSession, ForgetResult, forget_history
from backstory.archive.operations.forget.residual_files import may_contain_forgotten
from backstory.archive.operations.forget.selection import ForgetSelection
from backstory.archive.storage.phrase_hashes import hash_phrase
from backstory.archive.storage.tombstones import Tombstone, Tombstones
from backstory.continuity.portability.erasure import erase_records
from backstory.continuity.storage import git_state, layout
from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join
from backstory.core.git import find_checkout
from backstory.core.text import strip_control_characters


def forget_everywhere(
    store_root: Path,
    repository_root: Path | None,
    selection: ForgetSelection,
    *,
    exclude: bool = False,
    dry_run: bool = False,
    progress: ProgressCallback | None = None,
) -> ForgetResult:
    """Only `repository_root` is changed. Files in other checkouts are reported in `still_in`."""
    cleaner = _RepositoryCleaner(store_root, repository_root, selection, dry_run=dry_run)
    result = forget_history(
        store_root, selection, exclude=exclude, dry_run=dry_run, progress=progress, on_selected=cleaner.clean
    )
    result.records, result.repository_files = cleaner.record_count, list(map(str, cleaner.changed_paths))
    result.still_in = list(dict.fromkeys([*result.still_in, *map(str, cleaner.residual_paths)]))
    return result


class _RepositoryCleaner:
    def __init__(
        self, store_root: Path, repository_root: Path | None, selection: ForgetSelection, *, dry_run: bool
    ) -> None:
        self._root, self._selection, self._dry_run = repository_root, selection, dry_run
        phrase = hash_phrase(strip_control_characters(selection.match)) if selection.match else None
        self._tombstones = Tombstones(store_root, [Tombstone(phrase=phrase)])
        self.record_count = 0
        self.changed_paths: list[Path] = []
        self.residual_paths: list[Path] = []

    def clean(self, sessions: list[AffectedSession]) -> None:
        deleted_sessions = [] if self._selection.match else sessions
        # Records outlive the archive's retention period, so a date removes none of them.
        session_ids = {session.session_id for session in deleted_sessions if session.whole}
        if self._selection.sessions and not (self._selection.before or self._selection.project):
            session_ids.update(self._selection.sessions)  # also when the archive has forgotten them already
        for root in self._list_roots(sessions):
            is_changed = root == self._root
            dry_run = self._dry_run or not is_changed
            try:
                erasure = erase_records(root, self._tombstones.contains_phrase, session_ids, dry_run=dry_run)
                references = erasure.record_ids.union(
                    *(
                        get_session_references(session.agent, session.session_id)
                        for session in deleted_sessions
                    )
                )
                paths = [*erasure.paths, *self._erase_from_artifacts(root, references, dry_run=dry_run)]
            except BackstoryError, OSError:  # a symlink or a read-only file must not block the archive's part
                self.residual_paths.append(root / layout.RECORDS_DIRECTORY)
                continue
            if is_changed:
                self.record_count, self.changed_paths = len(erasure.record_ids), paths
            else:
                self.residual_paths += paths
            self.residual_paths += [
                path
                for path in _iter_files(root)
                if not (dry_run and path in paths)
                and may_contain_forgotten(path, self._tombstones, session_ids)
            ]
        if self._dry_run:
            self.residual_paths = [path for path in self.residual_paths if path not in self.changed_paths]

    def _list_roots(self, sessions: list[AffectedSession]) -> list[Path]:
        """Return the repository first, then its other worktrees and the checkouts that `sessions` used."""
        roots = [self._root] if self._root else []
        if self._root and (checkout := find_checkout(self._root)):
            roots += git_state.list_other_worktrees(checkout)
        roots += [Path(session.worktree) for session in sessions if os.path.isabs(session.worktree)]
        return [root for root in dict.fromkeys(roots) if os.path.isdir(root)]

    def _erase_from_artifacts(self, root: Path, references: set[str], *, dry_run: bool) -> Iterator[Path]:
        """Delete entries without regenerating the pages, which would add new text to tracked files."""

        def keep_line(line: str) -> bool:
            text = line.replace("\\", "")  # Markdown escapes
            return not line.startswith("- ") or not (
                self._tombstones.contains_phrase(text)
                or references.intersection(re.findall(r"[\w~-]+", text))
            )

        for path in sorted(safe_join(root, ARTIFACTS_DIRECTORY).glob("*.md")):
            lines = (PAGE_BLOCK.read_body(safe_join(root, f"{ARTIFACTS_DIRECTORY}/{path.name}")) or "").split(
                "\n"
            )
            if len(kept_lines := list(filter(keep_line, lines))) < len(lines):
                PAGE_BLOCK.write_body(path, "\n".join(kept_lines), dry_run=dry_run)
                yield path


def _iter_files(root: Path) -> Iterator[Path]:
    """Yield the files of every directory in `root` that holds records, their copies or artifacts."""
    directories = [root / layout.RECORDS_DIRECTORY, root / ARTIFACTS_DIRECTORY.partition("/")[0]]
    if checkout := find_checkout(root):
        directories.append(checkout.common_dir / layout.PRIVATE_COPIES)
    for directory in directories:
        yield from (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
