"""Pack what this version stores, for `test_stored.py`. Run it once for each released change of format:

python -m tests.stored.write /home/dev

The directory must not exist: it serves as the home, and its path is stored. Never replace a released file.
"""

import os
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from backstory import __version__
from tests.support import commit_all, copy_sample, create_repo, run_cli, run_git, write_files

SOURCES = {"shop/cart.py": "def total(): ...\n", "shop/tax.py": "RATE = 21\n", "docs/退款.md": "# 退款\n"}
ENTRIES = {
    "shop/cart.py": "cart.py[PD5T]: F:Adds up a cart | R:code:shop/tax.py | A:total | S:Never floats",
    "shop/tax.py": "tax.py[PD5T]: F:Holds the VAT rate | R:- | A:RATE | S:-",
    "docs/退款.md": "退款.md[PD5T]: F:退款规则 | R:- | A:- | S:-",
}
TABLE = "database://primary/main/orders"
TABLE_ENTRY = "orders[EB5T]: F:One row for each order | R:code:shop/cart.py | A:id | S:Totals are cents"


def store_index(repo: Path) -> None:
    run_cli("scan")
    for path, line in ENTRIES.items():
        source = sha256((repo / path).read_bytes()).hexdigest()
        run_cli("update-entry", "--path", path, "--entry", line, "--source-sha256", source)
    with closing(sqlite3.connect(repo.parent / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER NOT NULL)")
    run_cli(
        "database", "source", "add", "--source-id", "primary", "--engine", "sqlite", "--path", "../shop.db"
    )
    run_cli("database", "source", "access", "--allow")
    snapshot = run_cli("database", "snapshot", "--json").json["source_snapshot_sha256"]
    run_cli("database", "baseline", "accept", "--snapshot-sha", snapshot)
    evidence = run_cli("database", "evidence", "bundle", "--object", TABLE, "--json").json[
        "table_evidence_sha256"
    ]
    run_cli("update-entry", "--path", TABLE, "--entry", TABLE_ENTRY, "--source-sha256", evidence)


def store_records() -> None:
    run_cli("task", "start", "Retire the coupon table", "--task-id", "coupons")
    run_cli("task", "close", "--task-id", "coupons")
    run_cli(
        "task", "start", "Fix cart rounding", "--task-id", "rounding", "--hypothesis", "Banker's rounding"
    )
    run_cli("task", "update", "--next", "Round half up", "--dead-end", "Raising the precision")
    superseded_id = run_cli("decide", "Keep prices as floats", "--json").json["id"]
    run_cli("decide", "Keep prices as Decimal", "--why", "Floats drift", "--supersedes", superseded_id)
    run_cli("note", "billing", "Invoices are immutable")
    run_cli("finalize", "--status", "failure", "--summary", "Still a cent out", "--error", "1004 != 1005")


def store_history(home: Path) -> None:
    for host in ("claude", "codex", "gemini", "opencode"):
        copy_sample(f"hosts/{host}", home)
    run_cli("sync")
    run_cli("forget", "--match", "staging database", "--yes")
    run_cli("forget", "--session", "1ab73be1", "--yes")


def main(home: Path) -> None:
    target = Path(__file__).absolute().with_name(f"{__version__}.tar.xz")
    home.mkdir(parents=True)
    search_path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH=search_path)
    run_git(home, "config", "--global", "user.name", "Test")
    run_git(home, "config", "--global", "user.email", "test@example.com")
    repo = create_repo(home / "shop", remote="git@github.com:acme/shop.git")
    os.chdir(repo)
    write_files(repo, SOURCES)
    run_cli("init", "--yes", "--agent", "none", "--index", "--portable-continuity")
    commit_all(repo)
    store_index(repo)
    store_records()
    commit_all(repo)
    store_history(home)
    run_git(repo, "config", "--remove-section", "merge.backstory")  # it holds this machine's path
    shutil.rmtree(repo / ".git" / "hooks")
    with tarfile.open(target, "w:xz") as archive:
        for name in (".aicx", "shop", "shop.db"):
            archive.add(home / name, name)
    shutil.rmtree(home)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
