"""The table of the agents' tool names, and the parsing of their arguments."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from backstory.archive.model.messages import FileEdit
from backstory.archive.readers.diffs import format_added_file, format_diff, parse_patch

type ToolKind = Literal["command", "edit", "patch", "read", "checklist", "plan", "question"]

_TOOL_NAMES: dict[ToolKind, str] = {
    "command": "Bash PowerShell Shell bash powershell shell shell_command exec_command container.exec "
    "execute_command run_in_terminal run_shell_command run_terminal_cmd run_terminal_command "
    "run_terminal_command_v2",
    "edit": "Edit MultiEdit NotebookEdit Write edit multiedit write replace write_file "
    "StrReplace create create_file create_new_file edit_existing_file edit_file editor insert_edit_into_file "
    "multi_edit replace_string_in_file search_replace single_find_and_replace write_to_file",
    "patch": "ApplyPatch apply_patch patch",
    "read": "Read NotebookRead read read_file read_many_files view_image "
    "ReadFile ReadMediaFile read_file_v2 read_files view",
    "checklist": "TodoList TodoWrite manage_todo_list todo_write todos todowrite update_plan write_todos",
    "plan": "ExitPlanMode exit_plan_mode",
    "question": "AskUserQuestion question request_user_input ask_user",
}
TOOL_KINDS: dict[str, ToolKind] = {
    name: kind for kind, names in _TOOL_NAMES.items() for name in names.split()
}

# The names under which the agents pass each argument.
_COMMAND = ("command", "cmd")
_DIRECTORY = ("workdir", "dir_path", "directory")
_PATH = ("file_path", "filePath", "notebook_path", "path", "filepath", "target_file")
_FILE_CONTENT = ("content", "contents", "file_text")
_OLD_TEXT = ("old_string", "oldString", "oldText", "old_text", "old_str", "before")
_NEW_TEXT = ("new_string", "newString", "new_source", "newText", "new_text", "new_str", "after")
_NEW_FRAGMENT = ("code", "code_edit", "changes")
_PATCH = ("patchText", "input", "patch")
_CHECKLIST = ("todos", "todoList", "plan")
_CHECKLIST_ITEM = ("content", "title", "description", "step")

_UNLABELLED_ARGUMENTS = frozenset(
    {"file_path", "filePath", "absolute_path", "path", "pattern", "query", "url"}
)
_SHELL_PROGRAM = re.compile(r"(?:sh|powershell|cmd)(?:\.exe)?$", re.IGNORECASE)
_PATCH_COMMAND = re.compile(r"""\s*+(?:cd +("[^"]*+"|'[^']*+'|\S++) *&& *)?apply_?patch\b""")


def get_command(arguments: Mapping[str, Any]) -> str:
    return format_command(_get_argument(arguments, _COMMAND) or "")


def get_directory(arguments: Mapping[str, Any]) -> str:
    return str(_get_argument(arguments, _DIRECTORY) or "")


def format_command(command: Any) -> str:
    """Return the command line for a command string or an argument list."""
    if isinstance(command, str):
        return command
    has_script = len(command) >= 3 and command[-2].lower() in ("-c", "-lc", "-command", "/c")
    return str(command[-1]) if has_script and _SHELL_PROGRAM.search(command[0]) else shlex.join(command)


def parse_patch_command(command: str, directory: str) -> list[FileEdit]:
    """Return the edits of `apply_patch` run as a shell command, which Codex intercepts."""
    if not (match := _PATCH_COMMAND.match(command)):
        return []
    if subdirectory := (match[1] or "").strip("\"'"):
        directory = subdirectory if subdirectory[0] == "/" or not directory else f"{directory}/{subdirectory}"
    return parse_patch(command, directory)


def parse_edit_arguments(arguments: Mapping[str, Any]) -> list[FileEdit]:
    if not (path := _get_argument(arguments, _PATH)):
        return []
    path = path.strip()
    if isinstance(content := _get_argument(arguments, _FILE_CONTENT), str):
        return [FileEdit(path, "create", format_added_file(content))]
    replacements = [
        (_get_argument(replacement, _OLD_TEXT), _get_argument(replacement, _NEW_TEXT + _NEW_FRAGMENT) or "")
        for replacement in arguments.get("edits") or [arguments]
    ]
    if len(replacements) == 1 and replacements[0][0] == "":  # an empty old text creates the file
        return [FileEdit(path, "create", format_added_file(replacements[0][1]))]
    diff = "".join(format_diff(old or "", new, first_line=None) for old, new in replacements)
    return [FileEdit(path, "update", diff)]


def parse_patch_arguments(arguments: Any) -> list[FileEdit]:
    return parse_patch(arguments if isinstance(arguments, str) else _get_argument(arguments, _PATCH) or "")


def parse_checklist(arguments: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the text and status of each item."""
    items = _get_argument(arguments, _CHECKLIST)
    if not isinstance(items, list):
        return []
    statuses = ("completed" if item.get("status") == "done" else item.get("status") for item in items)
    return [
        (_get_argument(item, _CHECKLIST_ITEM), status) for item, status in zip(items, statuses, strict=True)
    ]


def resembles_command_or_edit(arguments: Mapping[str, Any]) -> bool:
    """Return whether an unknown tool has the arguments of a shell or edit tool."""
    has_new_text = "content" in arguments or _get_argument(arguments, _NEW_TEXT)
    return bool(_get_argument(arguments, _COMMAND) or (has_new_text and _get_argument(arguments, _PATH)))


def format_arguments(arguments: Any) -> str:
    """Format most values with their names, because the redactor recognizes a password by its name."""
    if not isinstance(arguments, dict):
        return "" if arguments is None else _format_value(arguments)
    unlabelled, labelled = [], []
    for name, value in arguments.items():
        if name in _UNLABELLED_ARGUMENTS:
            unlabelled.append(_format_value(value))
        elif value is not None:
            labelled.append(f"{name}: {_format_value(value)}")
    return "\n".join([" ".join(unlabelled), *labelled] if unlabelled else labelled)


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _get_argument(arguments: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if (value := arguments.get(name)) is not None:
            return value
    return None
