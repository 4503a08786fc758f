"""A small example repository, in its own home directory, with the logs of two agents."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template

from backstory.core.errors import BackstoryError

REFUNDS_PATH = "src/refunds.py"

_SOURCES = {
    REFUNDS_PATH: "def refund(order):\n    return order.paid_cents\n",
    "src/api.py": "from refunds import refund\n\nROUTES = {'/refund': refund}\n",
}
_ENTRIES = {
    REFUNDS_PATH: "refunds.py[DB8T]: F:Full refunds only | R:- | A:refund | S:-",
    "src/api.py": "api.py[EB5T]: F:Maps URLs to handlers | R:code:src/refunds.py | A:ROUTES | S:-",
}
_UNFINISHED_SOURCE = (
    "def refund(order):\n    return order.paid_cents\n\n\ndef refund_part(order, share): ...\n"
)

# The minimum to start a process. Variables that point at the user's logs, store or Git config are omitted.
_INHERITED_VARIABLES = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX")


class DemoProject:
    def __init__(self, home: Path) -> None:
        self.home, self.root = home, home / "shop"
        self._environment = {
            name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ
        } | {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),  # a user install depends on HOME
        }

    def build(self) -> None:
        """Codex fixed a bug weeks ago. Minutes ago, Claude Code was killed in the middle of a change."""
        now = datetime.now(UTC).replace(microsecond=0)
        commit_time = now - timedelta(days=20)
        self._write_file(self.home / ".gitconfig", "[user]\nname = You\nemail = you@example.com\n")
        for name, text in _SOURCES.items():
            self._write_file(self.root / name, text)
        self._run_command("git", "init", "-q")
        self._run_command("git", "symbolic-ref", "HEAD", "refs/heads/main")
        self._run_command("git", "remote", "add", "origin", "git@example.com:acme/shop.git")
        self.run_backstory("scan")
        for name, entry in _ENTRIES.items():
            source_hash = sha256(_SOURCES[name].encode()).hexdigest()
            self.run_backstory(
                "update-entry", "--path", name, "--entry", entry, "--source-sha256", source_hash
            )
        self._run_command("git", "add", "-A")
        self._run_command("git", "commit", "-qm", "Use integer cents", "--date", commit_time.isoformat())
        self._write_log("codex.jsonl", ".codex/sessions/rollout-example.jsonl", commit_time)
        self._write_file(self.root / REFUNDS_PATH, _UNFINISHED_SOURCE)
        self._write_log("claude.jsonl", ".claude/projects/shop/7c41d9a2.jsonl", now - timedelta(minutes=10))
        self.run_backstory("decide", "Round halves up", "--why", "The bank does", "--file", REFUNDS_PATH)

    def run_backstory(self, *arguments: str, expected_exit_code: int = 0) -> str:
        return self._run_command(
            sys.executable, "-P", "-m", "backstory", *arguments, expected_exit_code=expected_exit_code
        )

    def _run_command(self, *command: str, expected_exit_code: int = 0) -> str:
        try:
            process = subprocess.run(
                command, cwd=self.root, env=self._environment, input="", capture_output=True, encoding="utf-8"
            )
        except FileNotFoundError:
            raise BackstoryError("Git is not on the PATH.", "Install Git.") from None
        if process.returncode != expected_exit_code:
            raise BackstoryError(
                f"`{' '.join(command)}` failed in the example: {process.stderr or process.stdout}"
            )
        return process.stdout

    def _write_log(self, template: str, name: str, timestamp: datetime) -> None:
        log = Template(files(__package__).joinpath(template).read_text(encoding="utf-8"))
        escaped_root = json.dumps(self.root.as_posix())[1:-1]
        self._write_file(
            self.home / name, log.substitute(shop=escaped_root, time=f"{timestamp:%Y-%m-%dT%H:%M:%S}.000Z")
        )

    def _write_file(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
