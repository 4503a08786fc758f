"""Select the task that belongs to the checked-out branch, and explain why the others are skipped."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from backstory.continuity.storage import git_state, json_parsing, layout, policy
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.encoding import (
    get_current_timestamp,
    redact_excerpt,
    redact_structs,
    truncate_oversized_struct,
)
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.event_log import TaskEventLog
from backstory.continuity.tasks.listing import load_task_listing
from backstory.continuity.tasks.model import GitContext, SkippedTask, Task
from backstory.core.git import GitError, read_git_paths, read_git_text, run_git
from backstory.core.model_text import quote_identifier
from backstory.core.redaction import redact

_COMMIT_PATTERN = re.compile(r"[0-9a-f]{7,64}")
_BACKSTORY_FILE_PATTERN = re.compile(r"\.aictx/|\.aoci/|aoci(\.\w+)?\.txt$")
_MAX_CHANGED_FILES = 100
_MAX_BRANCHES_CHECKED = 8  # each costs a few Git calls


class ActiveTaskPointer(Struct):
    """The contents of `active.json`. `branches` maps each branch to the task selected on it."""

    version: int = 1
    active_task_id: str = ""
    updated_at: str = ""
    branches: dict[str, str] = {}


class TaskSelection(Struct):
    """The task to resume in this worktree, if any, and the tasks that were skipped."""

    task: Task | None = None
    reason: str = ""
    caution: str = ""
    skipped: list[SkippedTask] = []


class _RunResult(Struct, gc=False):
    """The fields of a strategy row that tell how a `finalize` run ended."""

    task_id: str = ""  # aictx's name for the execution id
    success: bool = False


class ResumeDecision(NamedTuple):
    should_resume: bool
    reason: str
    explanation: str = ""


def capture_git_context(store: RecordStore) -> GitContext:
    try:
        if store.checkout:
            worktree_state = _WorktreeState(store)
            changed = worktree_state.changed_files
            return GitContext(
                True, "", store.branch, worktree_state.head, bool(changed), changed, get_current_timestamp()
            )
    except GitError:
        pass
    return GitContext(False, "git_unavailable", captured_at=get_current_timestamp())


def read_active_pointer(directory: RecordDirectory) -> ActiveTaskPointer:
    return json_parsing.coerce_struct(
        json_parsing.parse_document(directory.read(layout.ACTIVE_TASK)) or {}, ActiveTaskPointer
    )


def select_task(
    store: RecordStore, *, check_drift: bool = True, open_logs: list[TaskEventLog] | None = None
) -> tuple[TaskEventLog | None, TaskSelection]:
    """Select the task named by the pointer, else this branch's latest, else a merged branch's.

    A caller that needs no skipped tasks may pass the `open_logs` that it has loaded.
    """
    worktree_state, pointer = _WorktreeState(store), read_active_pointer(store.worktree_directory)
    pointer_task_ids = [pointer.branches.get(store.branch), pointer.active_task_id]

    def get_sort_key(task_log: TaskEventLog) -> tuple[bool, list[bool]]:
        git_context = task_log.state.git_context
        is_on_other_branch = (
            bool(git_context.branch) and not worktree_state.is_same_branch(git_context)
            if git_context
            else task_log.task_id not in pointer_task_ids
        )
        return is_on_other_branch, [task_log.task_id != task_id for task_id in pointer_task_ids]

    selected_log, selection = None, TaskSelection()
    candidates = load_task_listing(store).open_logs if open_logs is None else open_logs
    for task_log in sorted(candidates, key=get_sort_key):
        if selected_log and open_logs:
            break
        task = task_log.state
        if worktree_state.is_finished_and_merged(task_log):
            continue
        if task.status != "in_progress" and task.task_id not in pointer_task_ids:
            decision = ResumeDecision(False, task.status, f"it is {task.status}")
        elif selected_log:
            branch = task.git_context.branch if task.git_context else ""
            decision = ResumeDecision(
                False,
                "another_task_active",
                f"it is on {quote_identifier(branch)}" if branch else "it is open",
            )
        else:
            decision = worktree_state.evaluate_task(task, is_in_pointer=task.task_id in pointer_task_ids)
        if decision.should_resume:
            selected_log, selection.task, selection.reason = task_log, redact_excerpt(task), decision.reason
            selection.caution = decision.explanation or (
                worktree_state.describe_drift(task) if check_drift else ""
            )
        else:
            skipped = SkippedTask(task.task_id, task.goal, task.status, task.next_action, *decision[1:])
            selection.skipped.append(truncate_oversized_struct(skipped))
    selection.skipped = redact_structs(selection.skipped)
    selection.caution = redact(selection.caution) if selection.caution else ""
    return selected_log, selection


def update_branch_names(store: RecordStore, tasks: Iterable[Task]) -> None:
    """Replace former names of the working branch in `tasks` with its current name."""
    worktree_state = _WorktreeState(store)
    for git_context in filter(None, (task.git_context for task in tasks)):
        if worktree_state.is_same_branch(git_context):
            git_context.branch = store.branch


def is_resumable_here(store: RecordStore, task: Task) -> bool:
    return _WorktreeState(store).evaluate_task(task, is_in_pointer=True).should_resume


class _WorktreeState:
    """The Git state of this worktree. Each property runs Git on first use."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._root = store.root
        self._checked_contexts: dict[int, ResumeDecision] = {}  # by the identity of the `GitContext`

    @cached_property
    def _status(self) -> list[str]:
        pathspec = f":(exclude){layout.RECORDS_DIRECTORY}"  # otherwise Git may hash every log
        return read_git_paths(
            self._root, "status", "--porcelain=v2", "--branch", "--no-renames", "-z", "--", pathspec
        )

    @cached_property
    def head(self) -> str:
        """Empty before the first commit."""
        commit = self._status[0].removeprefix("# branch.oid ")
        return commit if _COMMIT_PATTERN.fullmatch(commit) else ""

    @cached_property
    def changed_files(self) -> list[str]:
        fields_before_path = {"1": 8, "u": 10, "?": 1}
        entries = [entry for entry in self._status if entry[0] in fields_before_path]
        paths = [entry.split(" ", fields_before_path[entry[0]])[-1] for entry in entries]
        project_files = [
            path
            for path in paths
            if _is_project_file(path) and not self._has_only_managed_block_changes(path)
        ]
        return project_files[:_MAX_CHANGED_FILES]

    def _has_only_managed_block_changes(self, name: str) -> bool:
        block = policy.BLOCKS.get(name)
        if block is None or not (self._root / name).is_file():
            return False
        versions = (
            run_git(self._root, "show", f"HEAD:{name}", allowed_codes=(0, 128)),
            (self._root / name).read_bytes(),
        )
        committed, current = (block.remove(version).split() for version in versions)
        return committed == current

    @cached_property
    def _former_names(self) -> dict[str, str]:
        return git_state.get_former_branch_names(self._store.checkout) if self._store.checkout else {}

    @cached_property
    def _detached_worktree_tasks(self) -> dict[str | None, Path]:
        """Map task ids to the other detached worktrees that use them; no branch name distinguishes these."""
        worktree_roots = git_state.list_other_worktrees(self._store.checkout) if self._store.checkout else []
        roots_by_task = {
            read_active_pointer(RecordDirectory(root)).branches.get(git_state.DETACHED): root
            for root in worktree_roots
        }
        roots_by_task.pop(
            read_active_pointer(self._store.worktree_directory).branches.get(git_state.DETACHED), None
        )
        return roots_by_task

    def is_same_branch(self, git_context: GitContext) -> bool:
        """Return whether `git_context` was saved on this branch, allowing for renames."""
        if git_context.branch == self._store.branch:
            return True
        return (
            git_context.branch in self._former_names
            and git_context.captured_at <= self._former_names[git_context.branch]
        )

    @cached_property
    def _successful_execution_ids(self) -> set[str]:
        return {run.task_id for run in self._store.load_rows(layout.STRATEGIES, _RunResult) if run.success}

    def is_finished_and_merged(self, task_log: TaskEventLog) -> bool:
        """Return whether the task's last event is a successful `finalize`, on a merged branch."""
        task, execution_id = task_log.state, task_log.final_execution_id
        if not (execution_id and task.git_context and task.status == "in_progress"):
            return False
        if self.is_same_branch(task.git_context) or execution_id not in self._successful_execution_ids:
            return False
        # Finished tasks accumulate, so those beyond `_MAX_BRANCHES_CHECKED` are taken to be merged.
        reason = self.evaluate_task(task, is_in_pointer=False).reason
        return reason in ("branch_changed_but_merged", "branch_mismatch")

    def evaluate_task(self, task: Task, *, is_in_pointer: bool) -> ResumeDecision:
        git_context = task.git_context
        if git_context is None or git_context == GitContext():
            if is_in_pointer:
                return ResumeDecision(
                    True, "no_git_context", "its branch was not recorded, so check that it fits"
                )
            return ResumeDecision(False, "missing_git_context_thread_fallback", "its branch was not recorded")
        unavailable = ResumeDecision(True, "git_unavailable", "its branch cannot be checked without Git")
        if not git_context.available or not self._store.checkout:
            return unavailable
        try:
            if git_context.branch == git_state.DETACHED and (
                worktree := self._detached_worktree_tasks.get(task.task_id)
            ):
                return ResumeDecision(False, "branch_in_other_worktree", f"it is in {worktree}")
            return (
                ResumeDecision(True, "same_branch")
                if self.is_same_branch(git_context)
                else self._evaluate_other_branch(git_context)
            )
        except GitError:
            return unavailable

    def describe_drift(self, task: Task) -> str:
        git_context = task.git_context or GitContext()
        try:
            if git_context.head != self.head:
                return "the branch has moved since it was saved"
            if _was_dirty(git_context) != bool(self.changed_files):
                return (
                    f"the tree has {'gained' if self.changed_files else 'lost its'} uncommitted changes since"
                )
        except GitError:
            return "its branch cannot be checked without Git"
        return ""

    def _evaluate_other_branch(self, git_context: GitContext) -> ResumeDecision:
        branch = quote_identifier(git_context.branch)
        if id(git_context) not in self._checked_contexts:
            if len(self._checked_contexts) >= _MAX_BRANCHES_CHECKED:
                return ResumeDecision(False, "branch_mismatch", f"it is on {branch}")
            self._checked_contexts[id(git_context)] = self._compare_with_branch(git_context, branch)
        return self._checked_contexts[id(git_context)]

    def _compare_with_branch(self, git_context: GitContext, branch: str) -> ResumeDecision:
        tip, worktree = self._get_branch_tip(git_context.branch)
        if worktree and (self._store.is_linked_worktree or not self._has_own_commits(git_context.branch)):
            return ResumeDecision(False, "branch_in_other_worktree", f"it is on {branch}, in {worktree}")
        if _was_dirty(git_context) and not self._was_committed(git_context, tip):
            return ResumeDecision(False, "dirty_branch_mismatch", f"it has uncommitted work on {branch}")
        if self._contains_commit(tip or git_context.head):
            return ResumeDecision(True, "branch_changed_but_merged", f"it was saved on {branch}, merged here")
        return ResumeDecision(False, "branch_mismatch_unmerged", f"it is on {branch}, not merged here")

    def _get_branch_tip(self, branch: str) -> tuple[str, str]:
        """Return the tip commit of `branch` and the worktree that has it checked out, or empty strings."""
        refs = [f"refs/heads/{branch}", f"refs/remotes/*/{branch}"]
        output = read_git_text(
            self._root, "for-each-ref", "--count=1", "--format=%(objectname) %(worktreepath)", *refs
        )
        tip, _, worktree = output.partition(" ")
        return tip, worktree

    def _has_own_commits(self, branch: str) -> bool:
        return (
            len(set(read_git_text(self._root, "rev-list", "-g", "-n9", f"refs/heads/{branch}").split())) > 1
        )

    def _was_committed(self, git_context: GitContext, tip: str) -> bool:
        """Whether work that was uncommitted when the task was saved has been committed since."""
        if tip:
            return tip != git_context.head
        if not _COMMIT_PATTERN.fullmatch(git_context.head):
            return False
        paths = [f":(literal){path}" for path in _get_changed_project_files(git_context)]
        return bool(self._query_git("rev-list", "-n1", f"{git_context.head}..HEAD", "--", *paths))

    def _contains_commit(self, commit: str) -> bool:
        """Whether HEAD has a commit, or all of its changes, as after a squash or a rebase."""
        if not _COMMIT_PATTERN.fullmatch(commit) or not (
            base := self._query_git("merge-base", commit, "HEAD")
        ):
            return False
        if base.startswith(commit):
            return True
        changed, differing = (
            set(read_git_paths(self._root, "diff", "--name-only", "--no-renames", "-z", other, commit, "--"))
            for other in (base, "HEAD")
        )
        project_files = {path for path in changed if _is_project_file(path)}
        return bool(project_files) and not project_files & differing

    def _query_git(self, *arguments: str) -> str:
        """Return Git's output, or "" if a commit is unknown, as in a clone that never fetched it."""
        return run_git(self._root, *arguments, allowed_codes=(0, 1, 128)).decode(errors="replace").strip()


def _is_project_file(path: str) -> bool:
    return _BACKSTORY_FILE_PATTERN.match(path) is None


def _get_changed_project_files(git_context: GitContext) -> list[str]:
    return [path for path in git_context.changed_files or [] if _is_project_file(path)]


def _was_dirty(git_context: GitContext) -> bool:
    """aictx counts its own files as uncommitted work."""
    return bool(_get_changed_project_files(git_context) if git_context.changed_files else git_context.dirty)
