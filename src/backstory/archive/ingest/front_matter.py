"""The `key: value` block that a launcher puts at the top of a session's first prompt."""

import re

_TEXT_KEYS = {
    key: key
    for key in (
        *("run_id", "prompt_id", "started_at", "completed_at", "workflow_phase", "mode", "skill_code"),
        *("framework_version", "source_file", "source_format", "import_id", "agent_model"),
    )
} | {"model": "agent_model", "phase": "workflow_phase", "skill": "skill_code"}
_NUMBER_KEYS = ("token_usage", "findings_count")


def split_front_matter(prompt: str) -> tuple[dict[str, str | int], str]:
    """Return the sidecar fields that the block sets, and the prompt after the block.

    A block without a known key is the user's own text, such as pasted YAML, and sets nothing.
    """
    block = re.match(r"\ufeff?\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", prompt[:20_000], re.DOTALL)
    fields: dict[str, str | int] = {}
    for key, value in re.findall(r"(?m)^(\w+)[ \t]*:[ \t]*([^\[{\s].*)", block[1] if block else ""):
        value = value.strip().strip("\"'")
        if key in _TEXT_KEYS:
            fields[_TEXT_KEYS[key]] = value
        elif key in _NUMBER_KEYS and value.isdecimal() and len(value) < 19:
            fields[key] = int(value)
    return (fields, prompt[block.end() :].strip()) if block and fields else ({}, prompt)
