"""The JSON that each host sends to a hook, and the JSON that it accepts in reply."""

import json
import os
import re
from typing import Any, NamedTuple

from backstory.agents import HOSTS
from backstory.core.errors import BackstoryError
from backstory.core.model_text import escape_output

EVENTS = {
    "start": "SessionStart",
    "prompt": "UserPromptSubmit",
    "before-edit": "PreToolUse",
    "after-edit": "PostToolUse",
    "stop": "Stop",
    "before-compact": "PreCompact",
}
# A plugin calls the hooks, and the host does not persist the brief in its log.
PLUGIN_HOSTS = ("opencode", "kilo", "pi", "cline")

_GEMINI_EVENTS = {"prompt": "BeforeAgent", "after-edit": "AfterTool"}
_EVENTS_WITHOUT_CONTEXT = {
    "gemini": ("before-edit",),
    "kimi": ("before-edit",),
    "cursor": ("prompt", "before-edit"),
}
_PATCH_FILE_PATTERN = r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+?)\s*$"
_PATH_FIELDS = ("file_path", "notebook_path", "filePath", "path")
_OLD_TEXT_FIELDS = ("old_string", "old_str", "oldString", "oldText", "old_text")
# VS Code ignores matchers, and its tools for reading have the same arguments.
_EDIT_TOOL_PATTERN = r"(?i)edit|write|replace|patch|^create(?:_file)?$"


class HookRequest(NamedTuple):
    host: str
    event: str
    session_id: str
    agent_id: str  # set within a sub-agent, which has a context of its own
    cwd: str
    log_path: str
    source: str  # why a session starts: startup, resume, fork, clear or compact
    files: list[str]  # absolute paths of the files that a tool is about to change
    prompt: str = ""
    replaced_text: str = ""  # the lines that the tool is about to remove, from any of `files`

    @property
    def accepts_context(self) -> bool:
        return self.event not in _EVENTS_WITHOUT_CONTEXT.get(self.host, ())


class HookReply(NamedTuple):
    context: str = ""
    denial_reason: str = ""


def parse_request(host: str, event: str, data: bytes, directory: str = "") -> HookRequest:
    """Parse the host's JSON in `data`. `directory` overrides the working directory that it names."""
    if host not in HOSTS or event not in EVENTS:
        raise BackstoryError(
            f"host {host!r} or event {event!r} is unknown.", f"Use one of {HOSTS} and one of {tuple(EVENTS)}."
        )
    fields = json.loads(data.decode("utf-8-sig", errors="replace").strip() or "{}", strict=False)
    if not isinstance(fields, dict):
        raise BackstoryError("The hook's input is not a JSON object.")
    workspaces = fields.get("workspace_roots")
    workspace = str(workspaces[0]) if isinstance(workspaces, list) and workspaces else ""
    if os.name == "nt":
        workspace = re.sub(r"^/(?=[A-Za-z]:)", "", workspace)  # Cursor sends `/c:/...`
    cwd = os.path.abspath(directory or _get_text_field(fields, "cwd") or workspace)
    edits, source = _list_edits(fields), _get_text_field(fields, "source")
    return HookRequest(
        host=_identify_caller(host, fields),
        event=event,
        session_id=_get_text_field(fields, "conversation_id", "session_id", "sessionId"),
        agent_id=_get_text_field(fields, "agent_id"),
        cwd=cwd,
        log_path=_get_text_field(fields, "transcript_path", "transcriptPath"),
        source="startup" if source in ("", "new") else source,
        files=[os.path.join(cwd, name) for edit in edits for name in _parse_edited_files(edit)],
        prompt=_parse_prompt(fields),
        replaced_text="\n".join(text for edit in edits for text in _parse_replaced_texts(edit)),
    )


def encode_reply(request: HookRequest, reply: HookReply) -> str:
    """Encode `reply` as ASCII JSON, which survives any code page. An empty reply gives an empty string."""
    context, denial_reason = map(escape_output, reply)
    if denial_reason and request.host in ("gemini", "crush"):
        return json.dumps({"decision": "deny", "reason": denial_reason})
    if denial_reason:
        output = {"permissionDecision": "deny", "permissionDecisionReason": denial_reason}
    elif not context or not request.accepts_context:
        return ""
    elif request.host == "cursor":
        return json.dumps({"additional_context": context})
    elif request.host == "crush":
        return json.dumps({"version": 1, "context": context})
    else:
        output = {"additionalContext": context}
    if request.host == "copilot":
        return json.dumps(output)
    event_names = EVENTS | _GEMINI_EVENTS if request.host == "gemini" else EVENTS
    return json.dumps({"hookSpecificOutput": {"hookEventName": event_names[request.event], **output}})


def _identify_caller(host: str, fields: dict[str, Any]) -> str:
    """Cursor and Copilot CLI also run Claude Code's hooks, and VS Code runs Copilot CLI's."""
    if "cursor_version" in fields:
        return "cursor"
    if host == "claude" and "timestamp" in fields and "COPILOT_CLI" in os.environ:
        return "copilot"
    return "vscode" if host == "copilot" and "hook_event_name" in fields else host


def _parse_prompt(fields: dict[str, Any]) -> str:
    parts = fields.get("prompt")
    if isinstance(parts, list):  # Kimi Code
        return "\n".join(_get_text_field(part, "text") for part in parts if isinstance(part, dict))
    return _get_text_field(fields, "submitted_prompt", "prompt")


def _list_edits(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the edit tool's arguments, followed by each of the replacements that they list."""
    if not re.search(_EDIT_TOOL_PATTERN, _get_text_field(fields, "tool_name", "toolName") or "edit"):
        return []
    arguments = fields.get("tool_input", fields.get("toolArgs"))
    if isinstance(arguments, str):  # Copilot CLI sends JSON text, or a bare patch
        arguments = json.loads(arguments) if arguments.startswith("{") else {"input": arguments}
    if not isinstance(arguments, dict):
        return []
    replacements = arguments.get("edits") or arguments.get("replacements")
    items = replacements if isinstance(replacements, list) else []
    return [arguments, *(item for item in items if isinstance(item, dict))]


def _parse_edited_files(edit: dict[str, Any]) -> list[str]:
    name = _get_text_field(edit, *_PATH_FIELDS)
    return [name] if name else re.findall(_PATCH_FILE_PATTERN, _get_patch(edit))


def _parse_replaced_texts(edit: dict[str, Any]) -> list[str]:
    if old_text := _get_text_field(edit, *_OLD_TEXT_FIELDS):
        return [old_text]
    return re.findall(r"(?m)^-(.*)", _get_patch(edit))


def _get_patch(edit: dict[str, Any]) -> str:
    return _get_text_field(edit, "command", "input", "patchText")


def _get_text_field(fields: dict[str, Any], *names: str) -> str:
    """Return the first non-empty string field among `names`, with lone surrogates replaced."""
    text = next((value for name in names if isinstance(value := fields.get(name), str) and value), "")
    return text.encode(errors="replace").decode()
