"""Convert the files that a shell command evidently writes to edits."""

from backstory.archive.analysis.file_writes import may_write_files
from backstory.archive.analysis.shell_command import analyze_command
from backstory.archive.model.messages import FileEdit
from backstory.archive.readers.diffs import format_diff

_TEMPORARY_DIRECTORIES = ("/dev/", "/tmp/", "/var/tmp/", "/var/folders/", "/private/tmp/", "/private/var/")


def find_shell_edits(command: str, cwd: str) -> tuple[FileEdit, ...]:
    """Return the edits of `command`, except temporary files outside `cwd`."""
    if not may_write_files(command):
        return ()
    edits = []
    for write in analyze_command(command).file_writes:
        path = write.path
        if path.startswith(_TEMPORARY_DIRECTORIES) and not (cwd and path.startswith(cwd + "/")):
            continue
        if "/.git/" in f"/{path}":
            continue
        diff = format_diff("", write.content, first_line=1 if write.operation == "create" else None)
        edits.append(FileEdit(path, write.operation, diff))
    return tuple(edits)
