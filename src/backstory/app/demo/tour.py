"""Run the demo's commands and capture their output."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from backstory.app.demo.example import REFUNDS_PATH, DemoProject
from backstory.core.model_text import OWN_OUTPUT_END, OWN_OUTPUT_START

# The caption, the arguments and the expected exit code.
_STEPS = (
    ("what did any agent say or do? Codex, weeks ago", ["search", "why not floats?"], 0),
    ("Claude Code was killed mid-task. The next agent starts with this", ["resume"], 0),
    ("its edit has outdated that file's line in the index", ["verify"], 1),
    ("from a line of code to the reason for it", ["why", f"{REFUNDS_PATH}:2"], 0),
)


class DemoStep(Struct):
    caption: str
    command: str
    output: list[str]


class DemoResult(Struct):
    steps: list[DemoStep]


def run_demo() -> DemoResult:
    """Run the demo in a temporary directory. Nothing outside it is read or written."""
    with TemporaryDirectory(prefix="backstory-demo-", ignore_cleanup_errors=True) as temporary_directory:
        project = DemoProject(Path(temporary_directory).resolve())
        project.build()
        return DemoResult([_run_step(project, *step) for step in _STEPS])


def _run_step(project: DemoProject, caption: str, arguments: list[str], exit_code: int) -> DemoStep:
    output = project.run_backstory(*arguments, expected_exit_code=exit_code)
    for home_path in (str(project.home), project.home.as_posix()):
        output = output.replace(home_path, "~")
    output = output.removeprefix(OWN_OUTPUT_START).replace(f"\n{OWN_OUTPUT_END}", "")
    return DemoStep(caption, shlex.join(["backstory", *arguments]), output.strip().splitlines())
