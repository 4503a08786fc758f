"""Helpers that the tests of every package share."""

import io
import json
import random
import shutil
import string
import subprocess
import sys
import tarfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backstory.cli.main import main

SAMPLES = Path(__file__).parent / "samples"
BACKSTORY = [sys.executable, "-m", "backstory"]


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def run_cli(*arguments: object, exit_code: int | None = 0) -> CommandResult:
    """Run a command in this process and check its exit code. Use `BACKSTORY` where a process matters."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            actual = main([str(argument) for argument in arguments])
        except SystemExit as exit_request:  # --help
            actual = int(exit_request.code or 0)
    result = CommandResult(actual, out.getvalue(), err.getvalue())
    assert exit_code is None or actual == exit_code, result
    return result


def run_cli_with_imports(*arguments: str) -> tuple[CommandResult, set[str]]:
    """Run a command in a new process; return its result and the names of the imported modules."""
    script = "import sys; from backstory.cli.main import main; print(main(sys.argv[1:]), *sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr
    out, _, last_line = process.stdout.rstrip().rpartition("\n")
    code, *modules = last_line.split()
    return CommandResult(int(code), out, process.stderr), set(modules)


def run_git(root: Path, *arguments: object, check: bool = True) -> str:
    process = subprocess.run(["git", "-C", root, *map(str, arguments)], capture_output=True, encoding="utf-8")
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process.stdout.strip()


def create_repo(path: Path, remote: str | None = None) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    run_git(path, "init", "-q", "-b", "main")
    if remote:
        run_git(path, "remote", "add", "origin", remote)
    commit_all(path)
    return path


def commit_all(root: Path, message: str = "Change") -> None:
    run_git(root, "add", "-A")
    run_git(root, "commit", "-q", "--allow-empty", "-m", message)


def write_files(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def extract_release(version: str, target: Path) -> Path:
    """Extract the home that `version` stored into `target`, and return its archive's directory."""
    with tarfile.open(Path(__file__).parent / f"stored/{version}.tar.xz") as archive:
        archive.extractall(target, filter="data")
    return target / ".aicx"


def copy_sample(name: str, target: Path) -> None:
    """Copy a directory of `samples/`, turning each top-level `dot-x` into `.x`."""
    for item in (SAMPLES / name).iterdir():
        destination = target / item.name.replace("dot-", ".")
        if item.is_dir():
            shutil.copytree(item, destination, dirs_exist_ok=True)
        else:
            shutil.copy(item, destination)


def make_fake_token(seed: int = 0) -> str:
    """A GitHub-shaped token, built here so that no file in the project holds one."""
    return "ghp" + "_" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=36))
