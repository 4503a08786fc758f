"""Size limits on stored tool calls, tool output and edits. Apply them after redaction."""

from zlib import crc32

from msgspec.structs import replace

from backstory.archive.model.messages import FileEdit, Message

MAX_DIFF_CHARS = 200_000

# Characters kept from the head and the tail. An error is usually explained at the end.
_OUTPUT_CHARS = (200, 400)
_FAILED_OUTPUT_CHARS = (600, 1600)
_TOOL_CALL_CHARS = (1500, 500)
_MIN_SAVED_CHARS = 100
_MAX_FAILURE_LINES = 20
_MAX_FAILURE_LINE_CHARS = 300


def truncate_tool_text(message: Message) -> str:
    """Return the text to store. Only tool calls and their results are truncated."""
    if message.role == "tool":
        return _truncate_text(message.text, *_TOOL_CALL_CHARS, [])
    if message.role not in ("output", "result"):
        return message.text
    limits = _FAILED_OUTPUT_CHARS if message.failed or message.verdict == "failed" else _OUTPUT_CHARS
    failures = [text for test in message.failed_tests for text in (test.name, test.error) if text]
    return _truncate_text(message.text, *limits, [*failures, *message.error_lines])


def truncate_diff(edit: FileEdit) -> FileEdit:
    if len(edit.diff) <= MAX_DIFF_CHARS:
        return edit
    end = edit.diff.rfind("\n", 0, MAX_DIFF_CHARS) + 1
    added_lines = (line[1:].strip() for line in edit.diff[end:].split("\n") if line.startswith("+"))
    hashes = dict.fromkeys(crc32(line.encode()) for line in added_lines if line)
    return replace(edit, diff=edit.diff[:end], truncated=True, omitted_line_hashes=tuple(hashes))


def _truncate_text(text: str, head_chars: int, tail_chars: int, failures: list[str]) -> str:
    """Keep the head, the tail, and the first line between them that contains each of `failures`."""
    if len(text) < head_chars + tail_chars + _MIN_SAVED_CHARS:
        return text
    # Cut at a line break if that gives up no more than half of the limit.
    head_end = text.rfind("\n", head_chars // 2, head_chars) + 1 or head_chars
    tail_start = text.find("\n", -tail_chars, -tail_chars // 2) + 1 or len(text) - tail_chars
    offsets = [offset for failure in failures if (offset := text.find(failure, head_end, tail_start)) >= 0]
    ranges = []
    for offset in offsets[:_MAX_FAILURE_LINES]:
        start = text.rfind("\n", max(offset - _MAX_FAILURE_LINE_CHARS, 0), offset) + 1 or offset
        limit = offset + _MAX_FAILURE_LINE_CHARS
        ranges.append((start, text.find("\n", offset, limit) + 1 or limit))
    pieces, position = [text[:head_end]], head_end
    for start, end in [*sorted(ranges), (tail_start, len(text))]:
        if start > position:
            pieces[-1] = f"{pieces[-1].rstrip()}\n[... {start - position} characters cut ...]\n"
        if end > position:
            pieces.append(text[max(start, position) : end])
            position = end
    return "".join(pieces)
