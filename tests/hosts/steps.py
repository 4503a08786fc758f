"""Model steps that perform the same action with each host's own tools."""

import json

from tests.hosts.model import Json, ModelStep
from tests.hosts.profiles import PROJECT

CRASH: ModelStep = {"hang": True}

_MCP_PREFIXES = {
    **dict.fromkeys(("pi", "qwen", "kimi"), "mcp__backstory__"),
    **dict.fromkeys(("gemini", "crush"), "mcp_backstory_"),
    "copilot": "backstory-",
    "cline": "backstory__",
    "continue": "",
}
# The read tool (empty if an edit needs no read), the edit tool, and its keys for path, old text and new text.
_EDIT_TOOLS = {
    "claude": ("Read", "Edit", "file_path", "old_string", "new_string"),
    "opencode": ("read", "edit", "filePath", "oldString", "newString"),
    "opencode2": ("read", "edit", "path", "oldString", "newString"),
    "kilo": ("read", "edit", "filePath", "oldString", "newString"),
    "copilot": ("", "edit", "path", "old_str", "new_str"),
    "qwen": ("read_file", "edit", "file_path", "old_string", "new_string"),
    "kimi": ("Read", "Edit", "path", "old_string", "new_string"),
    "cline": ("", "editor", "path", "old_text", "new_text"),
}


def call_tool(host: str, name: str, arguments: Json) -> list[ModelStep]:
    """Call one of our MCP tools."""
    if host == "claude":
        return [
            *_build_steps("ToolSearch", {"query": f"select:mcp__backstory__{name}"}),
            *_build_steps(f"mcp__backstory__{name}", arguments),
        ]
    if host == "codex":
        return _build_steps("exec", f"text(await tools.mcp__backstory__{name}({json.dumps(arguments)}))")
    return _build_steps(_MCP_PREFIXES.get(host, "backstory_") + name, arguments)


def create_file(host: str, name: str, line: str, directory: str = PROJECT) -> list[ModelStep]:
    path = f"{directory}/{name}"
    if host == "codex":
        return _build_patch_steps(f"*** Add File: {path}\n+{line}")
    tool, key = {
        "claude": ("Write", "file_path"),
        "gemini": ("write_file", "file_path"),
        "opencode": ("write", "filePath"),
        "pi": ("write", "path"),
    }[host]
    return _build_steps(tool, {key: path, "content": line + "\n"})


def edit_file(host: str, name: str, old: str, new: str, directory: str = PROJECT) -> list[ModelStep]:
    """Replace one whole line."""
    path = f"{directory}/{name}"
    if host == "codex":
        return _build_patch_steps(f"*** Update File: {path}\n@@\n-{old}\n+{new}")
    if host == "gemini":
        change = {"file_path": path, "old_string": old, "new_string": new}
        return _build_steps("replace", change | {"instruction": "Change the line."})
    if host == "pi":
        return _build_steps("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]})
    read_tool, edit_tool, path_key, old_key, new_key = _EDIT_TOOLS[host]
    read_steps = _build_steps(read_tool, {path_key: path}) if read_tool else []
    return read_steps + _build_steps(edit_tool, {path_key: path, old_key: old, new_key: new})


def run_command(host: str, command: str) -> list[ModelStep]:
    if host == "codex":
        return _build_steps("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
    tool = {"claude": "Bash", "gemini": "run_shell_command"}.get(host, "bash")
    return _build_steps(tool, {"command": command, "description": "Run it"})


def _build_patch_steps(body: str) -> list[ModelStep]:
    patch = json.dumps(f"*** Begin Patch\n{body}\n*** End Patch")
    return _build_steps("exec", f"text(await tools.apply_patch({patch}))")


def _build_steps(name: str, arguments: Json | str) -> list[ModelStep]:
    return [{"calls": [{"name": name, "args": arguments}]}]
