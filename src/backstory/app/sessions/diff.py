"""A session's edits as one patch, from which uncommitted work can be recovered."""

from msgspec import Struct

from backstory.app.base_archive import BaseArchive
from backstory.app.repository_paths import is_repository_path
from backstory.archive.model.messages import FileEdit
from backstory.archive.operations.patch import format_patch, is_replayable
from backstory.core.errors import BackstoryError
from backstory.core.model_text import format_paths


class SessionDiff(Struct):
    session_id: str
    diff: str
    files: list[str]
    incomplete_files: list[str]  # with an edit whose content is missing or truncated
    outside_files: list[str]  # outside the repository, and left out in favour of the files inside it


def build_session_diff(
    archive: BaseArchive, session_id: str, path: str = "", *, agent: str = ""
) -> SessionDiff:
    """Join the edits of a session and its sub-agents in order. `path` selects a file or a directory."""
    transcript = archive.transcript(session_id, agent=agent)
    session, messages = transcript.session, transcript.messages
    children = archive.query_local(lambda view: view.list_children(session.session_id)) or []
    for child in (child for child in children if not child.forked):
        child_messages = archive.transcript(child.session_id, agent=child.agent).messages
        messages = sorted([*messages, *child_messages], key=lambda message: message.time)
    # Chunk format 1 stored only the paths.
    edit_messages = (message for message in messages if message.role == "edit")
    all_edits = [edit for message in edit_messages for edit in message.edits or map(FileEdit, message.files)]
    path = path.replace("\\", "/").removeprefix("./").rstrip("/")
    edits = [edit for edit in all_edits if _is_selected(edit, path)]
    if not (path or edits):  # it worked elsewhere, as in a worktree that has since been removed
        edits = all_edits
    if path and not edits:
        edited_paths = format_paths(_list_paths(all_edits), 10) or "no file"
        raise BackstoryError(
            f"Session {session.session_id} did not edit {path}.", f"It edited {edited_paths}."
        )
    files = _list_paths(edits)
    return SessionDiff(
        session_id=session.session_id,
        diff="".join(map(format_patch, edits)),
        files=files,
        incomplete_files=_list_paths([edit for edit in edits if not is_replayable(edit)]),
        outside_files=[] if path else _list_paths([edit for edit in all_edits if edit.path not in files]),
    )


def _is_selected(edit: FileEdit, path: str) -> bool:
    if not path:
        return is_repository_path(edit.path)
    return any(f"{name}/".startswith(f"{path}/") for name in (edit.path, edit.old_path) if name)


def _list_paths(edits: list[FileEdit]) -> list[str]:
    return list(dict.fromkeys(edit.path for edit in edits))
