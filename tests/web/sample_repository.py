"""A small repository with history, records and an index that has drifted."""

import json
from hashlib import sha256
from pathlib import Path

from tests.histories import ClaudeLog
from tests.support import commit_all, create_repo, run_cli, write_files

FILES = {
    "README.md": "# Shop\n",
    "src/cart/totals.py": "def total(lines):\n    return sum(round(line, 2) for line in lines)\n" * 30,
    "src/cart/refunds.py": "def refund(order):\n    return order.total\n" * 20,
    "src/payments/gateway.py": "TIMEOUT = 30\n" * 40,
}
ENTRIES = {
    "src/cart/totals.py": "F:Adds up a cart | R:- | A:total | S:Round once, after the discount",
    "src/cart/refunds.py": "F:Pays money back | R:code:src/cart/totals.py | A:refund | S:-",
    "src/payments/gateway.py": "F:Talks to the card gateway | R:- | A:charge | S:-",
}
ANSWER = """Each line was **rounded** before the discount, so the errors added up. It now happens once:

```python
def total(lines, discount):
    exact = sum(line.price * line.count for line in lines)
    return (exact * (1 - discount)).quantize(CENT, ROUND_HALF_EVEN)
```

| Cart | Before | After |
|---|--:|--:|
| 3 × 6.67, 10% off | 18.00 | 18.01 |

`refund()` calls `total()`, so refunds match the invoice too."""


def create_shop_repository(home: Path) -> Path:
    """`home` must already be the HOME directory."""
    repo = create_repo(home / "shop", remote="git@github.com:acme/shop.git")
    write_files(repo, FILES)
    commit_all(repo, "Add the cart")
    run_cli("--repo", repo, "scan")
    for path, fields in ENTRIES.items():
        write_entry(repo, path, fields)
    _write_history(home, repo)
    _write_records(repo)
    write_files(repo, {"src/payments/gateway.py": "TIMEOUT = 20\n" * 40})
    commit_all(repo, "Implement the decision")  # only a later change makes it stale
    write_files(repo, {"src/payments/gateway.py": "TIMEOUT = 5\n" * 40})
    return repo


def write_entry(repo: Path, path: str, fields: str) -> None:
    line, source = f"{Path(path).name}[DG7T]: {fields}", sha256((repo / path).read_bytes()).hexdigest()
    run_cli("--repo", repo, "update-entry", "--path", path, "--entry", line, "--source-sha256", source)


def add_replacement(log: ClaudeLog, path: Path, old_text: str, new_text: str) -> ClaudeLog:
    arguments = {"file_path": str(path), "old_string": old_text, "new_string": new_text}
    return log.add_tool_call("Edit", arguments, "The file has been updated.")


def write_subagent_log(home: Path, repo: Path, parent: str, name: str, task: str) -> None:
    log = ClaudeLog(home, repo, f"agent-{name}").add_turn(task, "Only refunds.py calls it.")
    subagent_fields = {"sessionId": parent, "isSidechain": True, "agentId": name}
    records = [json.loads(line) | subagent_fields for line in log.path.read_bytes().splitlines()]
    log.path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _write_history(home: Path, repo: Path) -> None:
    log = ClaudeLog(home, repo, "rounding").add_prompt(
        "Totals are a cent off when a discount applies. Find out why."
    )
    log.add_tool_call("Read", {"file_path": "src/cart/totals.py"}, "def total(lines): ...")
    log.add_command(
        "pytest tests/test_totals.py -q", "E   AssertionError: 18.00 != 18.01\n1 failed, 11 passed", exit=1
    )
    old_text, new_text = "sum(round(line, 2) for line in lines)", "round(sum(lines), 2)"
    add_replacement(log, repo / "src/cart/totals.py", f"    return {old_text}", f"    return {new_text}")
    log.add_command("pytest -q", "48 passed in 0.91s").add_answer(ANSWER)
    write_subagent_log(home, repo, "rounding", "a0123456789abcdef", "List every caller of total()")
    blog = create_repo(home / "blog", remote="git@github.com:acme/blog.git")
    ClaudeLog(home, blog, "feed", "2026-11-05T09:00:00").add_turn(
        "Add an Atom feed", "The feed lists each discount."
    )


def _write_records(repo: Path) -> None:
    def run(*arguments: str) -> None:
        run_cli("--repo", repo, *arguments)

    run("task", "start", "Fix cart total rounding")
    run("task", "update", "--hypothesis", "Lines are rounded early", "--next", "Check partial refunds")
    run("decide", "Round half to even, once", "--why", "The ledger does", "--file", "src/cart/totals.py")
    run("decide", "Wait 30 seconds for the gateway", "--file", "src/payments/gateway.py")
    run(
        "finalize",
        "--status",
        "failure",
        "--summary",
        "Partial refunds still differ",
        "--error",
        "KeyError: tax",
    )
