"""Separate the user's text from the context that the Codex clients add to a prompt."""

import re

from backstory.archive.readers.markup import strip_host_elements

PLAN_PREFIX = "PLEASE IMPLEMENT THIS PLAN:\n"

_HOST_TAGS = frozenset(
    """environment_context user_instructions hook_prompt user_shell_command turn_aborted skill image
    subagent_notification recommended_plugins in-app-browser-context user_action command-name command-message
    command-args local-command-stdout local-command-caveat system-reminder""".split()  # noqa: SIM905
)
_HOST_TAG_PREFIXES = ("codex_", "external_")
_EDITOR_CONTEXT = re.compile(
    r"\s*+#{1,2} (?:Context from my IDE|Files (?:mentioned|pasted)|Review findings|Code review guidelines"
    r"|In app browser|Selected text|Diff comments"
    r"|Browser comments|Response annotations|Applications mentioned)"
)
_REQUEST_HEADING = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_INJECTED_PART = re.compile(
    r"\s*+(?:# AGENTS\.md instructions|</?image\b[^<>]{0,500}>$|<permissions instructions>)"
)


def get_user_text(text: str) -> str:
    text = strip_host_elements(text, _is_host_tag)
    if heading := _REQUEST_HEADING.search(text):
        is_host_heading = "for Codex" in heading[0] and text.startswith("#")
        if is_host_heading or heading.start() == 0 or _EDITOR_CONTEXT.match(text):
            return text[heading.end() :].strip()
    return text


def is_injected_part(text: str) -> bool:
    """Return whether a part of a model-input message is the host's. Such parts are elements in snake case."""
    return bool(_INJECTED_PART.match(text)) or not strip_host_elements(text, lambda tag: "_" in tag)


def _is_host_tag(tag: str) -> bool:
    return tag in _HOST_TAGS or tag.startswith(_HOST_TAG_PREFIXES)
