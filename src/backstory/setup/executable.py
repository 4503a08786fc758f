"""How a host's config names this program."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

PROGRAM_NAME = "backstory"

_HOOK_LINE = re.compile(
    r"(?:PYTHONPATH= |& )?((?:.*?[/\\ '])?backstory(?:\.exe)?['\"]?) hook \w+ [\w-]+(?:; exit 0)?"
)


class Program(NamedTuple):
    argv: tuple[str, ...]
    windows: bool = os.name == "nt"

    @property
    def is_portable(self) -> bool:
        return self.argv == (PROGRAM_NAME,)

    @property
    def environment(self) -> dict[str, str]:
        """Hosts run in any repository, where `PYTHONPATH=.` would let it shadow our imports."""
        return {} if self.is_portable else {"PYTHONPATH": ""}

    def format_hook_command(self, host: str, event: str, *, powershell: bool) -> str:
        """Build a command that exits 0 even if the program is missing: Gemini treats 127 as a denial."""
        if self.is_portable:
            prefix = PROGRAM_NAME
        elif self.windows and powershell:
            prefix = "& " + " ".join("'" + argument.replace("'", "''") + "'" for argument in self.argv)
        else:
            prefix = "PYTHONPATH= " + shlex.join(self.argv)
        return f"{prefix} hook {host} {event}; exit 0"


PORTABLE_PROGRAM = Program((PROGRAM_NAME,))


def get_current_program() -> Program:
    """Use an absolute path: a host started from the desktop has a different PATH from the user's shell."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    script = shutil.which(
        PROGRAM_NAME, path=os.pathsep.join(sysconfig.get_path("scripts", name) for name in schemes)
    )
    if script is None:
        return Program((Path(sys.executable).as_posix(), "-P", "-m", PROGRAM_NAME))
    link = shutil.which(PROGRAM_NAME)  # a package manager's symlink survives upgrades; its target does not
    executable_path = link if link and os.path.samefile(link, script) else script
    return Program((Path(executable_path).absolute().as_posix(),))


def parse_hook_program(line: str) -> str | None:
    """Return the executable that a Backstory hook command runs, or None for any other command."""
    match = _HOOK_LINE.fullmatch(line)
    if match is None:
        return None
    try:
        arguments = shlex.split(match[1].replace("''", "'\"'\"'") if line[0] == "&" else match[1])
    except ValueError:
        return None
    return arguments[0] if arguments[1:] in ([], ["-P", "-m", PROGRAM_NAME]) else None
