"""Classify a shell command and find the files that it writes, without running it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from backstory.archive.analysis import programs
from backstory.archive.analysis.file_writes import iter_file_writes
from backstory.archive.analysis.results import CommandAnalysis
from backstory.archive.analysis.shell_syntax import SimpleCommand, parse_script

MAX_FILE_WRITES = 100
_MAX_SHELL_DEPTH = 3


@lru_cache(maxsize=512)
def analyze_command(command: str) -> CommandAnalysis:
    commands = list(_expand_commands(command, "", _MAX_SHELL_DEPTH))
    significant = [item for item in commands if not programs.is_shell_state_program(item.words)]
    checks = [item for item in significant if programs.is_check_program(item.words)]
    tests = [item for item in checks if programs.is_test_program(item.words)]
    writers = [item for item in commands if _get_output_files(item)]
    file_writes = dict.fromkeys(write for item in commands for write in iter_file_writes(item))
    modifying = [item for item in significant if not programs.is_read_only_program(item.words)]
    effect_ids = set(map(id, modifying + writers))
    top_level = [item for item in commands if not item.is_substitution]
    main_commands = (
        checks
        or [item for item in top_level if id(item) in effect_ids]
        or [item for item in significant if not item.reads_pipe and not item.is_substitution]
    )
    return CommandAnalysis(
        relevant_part=" ".join((" && ".join(map(_render_command, main_commands)) or command[:500]).split()),
        file_writes=tuple(file_writes)[:MAX_FILE_WRITES],
        invocations=tuple(tuple(map(str, item.words)) for item in commands if item.words),
        directory=next((item.directory or "" for item in significant), ""),
        is_read_only=bool(commands) and not modifying and not writers,
        is_check=bool(checks),
        is_test=bool(tests),
    )


def _expand_commands(script: str, directory: str | None, remaining_depth: int) -> Iterator[SimpleCommand]:
    """Yield the simple commands of `script` without launchers, replacing `bash -c` with its script."""
    for command in parse_script(script, directory):
        words = command.words = programs.strip_launchers(command.words)
        is_shell = len(words) > 2 and words[0] in ("sh", "bash", "zsh", "dash")
        if is_shell and remaining_depth and re.fullmatch(r"-[a-z]*c", words[-2]):
            yield from _expand_commands(words[-1], command.directory, remaining_depth - 1)
            command.words = []
        yield command


def _get_output_files(command: SimpleCommand) -> list[str]:
    return [path for path in command.output_files if not path.startswith("/dev/")]


def _render_command(command: SimpleCommand) -> str:
    if programs.is_check_program(command.words):
        return command.text
    return " > ".join([command.text, *_get_output_files(command)])
