"""Format stored edits as a patch that `git apply --unidiff-zero` accepts."""

import json
import re

from backstory.archive.model.messages import FileEdit

_HUNK_HEADER_PATTERN = r"(?m)^@@(?: -(\d+)\S* \+(\d+)\S* @@)?.*\n"


def format_patch(edit: FileEdit) -> str:
    """Return one file's section. An edit that cannot be replayed becomes a comment, which Git skips."""
    old_path, path = edit.old_path or edit.path, edit.path
    if not is_replayable(edit):
        reason = "is longer than the size limit" if edit.truncated else "was not recorded"
        comment = f"# {edit.operation} {_quote_path(path)}: the content {reason}\n"
        return comment + "".join(f"# {line}\n" for line in edit.diff.split("\n")[:-1])
    old_name, new_name = _quote_path(f"a/{old_path}"), _quote_path(f"b/{path}")
    lines = [f"diff --git {old_name} {new_name}"]
    if edit.operation == "create":
        lines.append("new file mode 100644")
        old_name = "/dev/null"
    elif edit.operation == "delete":
        lines.append("deleted file mode 100644")
        new_name = "/dev/null"
    elif old_path != path:
        lines += [f"rename from {_quote_path(old_path)}", f"rename to {_quote_path(path)}"]
    if edit.diff:
        lines += [f"--- {old_name}", f"+++ {new_name}"]
    return "\n".join(lines) + "\n" + _recount_hunks(edit.diff)


def is_replayable(edit: FileEdit) -> bool:
    return not edit.truncated and (bool(edit.diff) or edit.operation == "rename")


def _recount_hunks(diff: str) -> str:
    """Write complete headers: some hosts log no line numbers, and redaction can remove lines."""
    fields = re.split(_HUNK_HEADER_PATTERN, diff)[1:]
    hunks = []
    for old_start, new_start, body in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        prefixes = [line[:1] for line in body.split("\n")]
        old_count, new_count = (prefixes.count(" ") + prefixes.count(sign) for sign in "-+")
        old_range = f"{old_start or min(old_count, 1)},{old_count}"
        new_range = f"{new_start or min(new_count, 1)},{new_count}"
        hunks.append(f"@@ -{old_range} +{new_range} @@\n{body}")
    return "".join(hunks)


def _quote_path(path: str) -> str:
    return json.dumps(path, ensure_ascii=False) if re.search(r'[\s"\\]', path) else path
