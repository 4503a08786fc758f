"""Write a repository's summary, timeline and triage into managed blocks of files in `.ai-context/`."""

from pathlib import Path

from msgspec import Struct

from backstory.app.artifacts.authorship import load_author, save_author
from backstory.app.artifacts.rendering import ArtifactSources, render_summary, render_timeline, render_triage
from backstory.app.scoped_archive import ScopedArchive
from backstory.core.files import safe_join
from backstory.core.git import find_checkout, read_git_text
from backstory.core.managed_block import ManagedBlock

ARTIFACTS_DIRECTORY = ".ai-context/share/artifacts"
_TRIAGE_PATH = f"{ARTIFACTS_DIRECTORY}/TRIAGE.md"
PAGE_BLOCK = ManagedBlock(
    "<!-- backstory:start (`backstory artifacts` rewrites this block) -->", "<!-- backstory:end -->"
)
_GITIGNORE_BLOCK = ManagedBlock("# backstory:start artifacts", "# backstory:end artifacts")
# Git does not descend into an ignored directory, so each level is re-included and its contents ignored.
_GITIGNORE_RULES = f"""\
!/.ai-context/
/.ai-context/*
!/.ai-context/share/
/.ai-context/share/*
!/{ARTIFACTS_DIRECTORY}/
/{ARTIFACTS_DIRECTORY}/*
!/{ARTIFACTS_DIRECTORY}/SUMMARY.md
!/{ARTIFACTS_DIRECTORY}/TIMELINE.md"""


class ArtifactsResult(Struct):
    dry_run: bool
    changed: list[str]
    unchanged: list[str]
    withheld: list[str]  # private files that were not written because Git does not ignore them


def write_artifacts(root: Path, *, dry_run: bool = False) -> ArtifactsResult:
    """Write the artifacts from what the archive already stores. It does not sync."""
    sources, author = ArtifactSources(ScopedArchive(root)), load_author(root)
    shared_timeline = PAGE_BLOCK.read_body(safe_join(root, f"{ARTIFACTS_DIRECTORY}/TIMELINE.md")) or ""
    contents = {
        ".gitignore": (_GITIGNORE_BLOCK, _GITIGNORE_RULES),
        f"{ARTIFACTS_DIRECTORY}/SUMMARY.md": (PAGE_BLOCK, render_summary(sources)),
        f"{ARTIFACTS_DIRECTORY}/TIMELINE.md": (
            PAGE_BLOCK,
            render_timeline(sources, shared_timeline, author),
        ),
        _TRIAGE_PATH: (PAGE_BLOCK, render_triage(sources)),
    }
    # The dry run raises any error before the first write.
    outdated_paths = [
        path
        for path, (block, body) in contents.items()
        if block.write_body(safe_join(root, path), body, dry_run=True)
    ]
    if not dry_run:
        save_author(author)
    result = ArtifactsResult(dry_run, [], [], [])
    for path, (block, body) in contents.items():
        if path == _TRIAGE_PATH and _is_visible_to_git(
            root, path, rules_pending=dry_run and ".gitignore" in outdated_paths
        ):
            result.withheld.append(path)
        else:
            block.write_body(safe_join(root, path), body, dry_run=dry_run)
            (result.changed if path in outdated_paths else result.unchanged).append(path)
    return result


def _is_visible_to_git(root: Path, path: str, *, rules_pending: bool) -> bool:
    if not find_checkout(root):
        return False
    if rules_pending:
        return bool(read_git_text(root, "ls-files", "--", path))
    # Git never reports a tracked file as ignored.
    return not read_git_text(root, "check-ignore", "--", path, allowed_codes=(0, 1))
