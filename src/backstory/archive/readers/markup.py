"""Separate a prompt from the XML-like elements that hosts add to it.

Only complete elements with a known tag, at the start or end of a text, are host markup. Anything else that
resembles a tag was typed by the user.
"""

import re
from collections.abc import Callable
from typing import Any

_START_TAG = re.compile(r"\s*+<([A-Za-z][\w-]{0,60})(?: [^<>\n]{0,500})?>")
_END_TAG = re.compile(r"</([A-Za-z][\w-]{0,60})>")


def strip_host_elements(text: str, is_host_tag: Callable[[str], bool]) -> str:
    start, end = 0, len(text)
    while (match := _START_TAG.match(text, start)) and is_host_tag(match[1]):
        end_tag = f"</{match[1]}>"
        if (end_index := text.find(end_tag, match.end())) < 0:
            break
        start = end_index + len(end_tag)
    while end > start:
        while end > start and text[end - 1].isspace():
            end -= 1
        match = _END_TAG.fullmatch(text, max(text.rfind("<", start, end), start), end)
        # A host starts a trailing element on a new line.
        if not match or not is_host_tag(match[1]) or (index := text.rfind(f"\n<{match[1]}>", start, end)) < 0:
            break
        end = index
    return text[start:end].strip()


def get_element_text(text: str, tag: str) -> str:
    """Return the content of the first `tag` element in `text`."""
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def get_content_text(content: Any) -> str:
    """Return the text of a string or a list of content blocks, with a placeholder for media."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(get_content_text, content)))
    if not isinstance(content, dict):
        return ""
    if isinstance(text := content.get("text"), str):
        return text
    block_type = str(content.get("type")).lower()
    return next((f"[{media}]" for media in ("image", "audio", "document") if media in block_type), "")
