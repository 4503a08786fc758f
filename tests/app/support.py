"""A small indexed repository, and a way to call hooks as a host does."""

import io
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

from backstory.index.authoring.create import create_index, scan_repository
from tests.histories import ClaudeLog
from tests.support import commit_all, run_cli, write_files

CART_ENTRY = "cart.py[DB8T]: F:Adds up an order | R:code:src/money.py | A:total | S:Round once, at the end"
MONEY_ENTRY = "money.py[DB9T]: F:Amounts in cents | R:- | A:cents | S:Never use floats"

REFUSAL = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file "
    "edit, the new_string was NOT written to the file). To tell you how to proceed, the user said:\n"
)


def create_indexed_shop(root: Path, cart_entry: str = CART_ENTRY) -> None:
    sources = {
        "src/cart.py": "from money import cents\n\n\ndef total(items):\n    return sum(map(cents, items))\n",
        "src/money.py": "def cents(amount):\n    return round(amount * 100)\n",
    }
    write_files(root, sources)
    create_index(root)
    volume = f"#AOCI-CODE-VOLUME: 1\n\n==={root}/===\n\n==={root}/src/===\n{cart_entry}\n{MONEY_ENTRY}\n"
    write_files(root, {"aoci.code.txt": volume})
    scan_repository(root, force=True)
    commit_all(root, "Add the cart")


def create_recent_log(home: Path, cwd: Path, session: str = "s1", minutes_ago: float = 5) -> ClaudeLog:
    return ClaudeLog(
        home, cwd, session, f"{datetime.now(UTC) - timedelta(minutes=minutes_ago):%Y-%m-%dT%H:%M:%S}"
    )


def call_hook(host: str, event: str, **fields: object) -> Any:
    """Return the hook's decoded reply, or None if it printed nothing."""
    data = json.dumps({"session_id": "live", "cwd": str(Path.cwd())} | fields, default=str).encode()
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(data))):
        run = run_cli("hook", host, event)
    return run.json if run.stdout else None


def get_hook_context(host: str, event: str, **fields: object) -> str:
    reply = call_hook(host, event, **fields)
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def add_replacement(log: ClaudeLog, path: Path, old_text: str, new_text: str) -> ClaudeLog:
    arguments = {"file_path": str(path), "old_string": old_text, "new_string": new_text}
    return log.add_tool_call("Edit", arguments, "The file has been updated.")


def add_write(log: ClaudeLog, path: Path, content: str) -> ClaudeLog:
    arguments = {"file_path": str(path), "content": content}
    return log.add_tool_call("Write", arguments, f"File created successfully at: {path}")
