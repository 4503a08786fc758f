from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.index.authoring.repair import repair_index
from backstory.index.formats.volume import Volume
from backstory.index.storage import loader
from backstory.index.storage.merge import merge_index_file
from backstory.setup.merge_driver import register_driver
from tests.index.database.support import accept_schema, execute_sqlite, use_sqlite
from tests.index.support import (
    align_index,
    call_tool,
    call_tool_text,
    create_indexed_repo,
    get_drift,
    get_finding_codes,
    make_entry_line,
    replace_in_file,
    store_entry,
)
from tests.support import commit_all, run_cli, run_git, write_files

SCHEMA = "CREATE TABLE orders (id); CREATE TABLE stock (id)"


def create_branches(repo, ours, theirs):
    run_git(repo, "checkout", "-q", "-b", "theirs")
    theirs()
    commit_all(repo)
    run_git(repo, "checkout", "-q", "main")
    ours()
    commit_all(repo)


def make_branch_step(repo, side, changed, removed=None):
    def run_step():
        write_files(
            repo,
            {changed: f"{side}\n", f"store/{side}.py": f"new {side}\n", f"new/{side}.py": f"{side} too\n"},
        )
        if removed:
            (repo / removed).unlink()
        align_index(repo, lambda path: make_entry_line(path, f"By {side}"))

    return run_step


@pytest.fixture
def diverged(repo):
    create_indexed_repo(repo)
    create_branches(
        repo,
        make_branch_step(repo, "ann", "store/orders.py"),
        make_branch_step(repo, "bob", "store/stock.py", "web/page.tsx"),
    )
    return repo


def assert_merged(repo):
    lines = loader.load_entry_lines(repo)
    assert lines["store/orders.py"] == make_entry_line("orders.py", "By ann")
    assert lines["store/stock.py"] == make_entry_line("stock.py", "By bob")
    assert {"new/ann.py", "new/bob.py", "store/ann.py", "store/bob.py"} < lines.keys()


def test_driver_merges_changes_to_different_entries(diverged):
    register_driver(diverged)
    run_git(diverged, "merge", "theirs", "-m", "Merge")
    assert_merged(diverged)
    assert get_drift(diverged) == {}
    assert run_git(diverged, "status", "--porcelain") == ""


@pytest.mark.parametrize("style", ["merge", "diff3"])
@pytest.mark.parametrize("committed", [False, True])
def test_conflict_markers_are_readable_and_repairable_without_driver(diverged, style, committed):
    run_git(diverged, "-c", f"merge.conflictStyle={style}", "merge", "theirs", check=False)
    if committed:
        commit_all(diverged)
    assert get_finding_codes(diverged) == ["merge_conflict"] * 2
    assert {"new/ann.py", "new/bob.py"} < loader.load_entry_lines(diverged).keys()
    assert (
        repair_index(diverged, dry_run=True)
        == repair_index(diverged)
        == ["aoci.code.txt", ".aoci/baseline.json"]
    )
    assert_merged(diverged)
    assert get_drift(diverged).keys() <= ({"orphan"} if committed and style == "merge" else set())
    assert repair_index(diverged) == []


@pytest.mark.parametrize("driver", [True, False])
@pytest.mark.parametrize("manually", [False, True])
def test_entry_changed_on_both_branches_keeps_both_until_reviewed(repo, driver, manually):
    create_indexed_repo(repo)
    if driver:
        register_driver(repo)

    def rewrite(function):
        if manually:  # as with AOCI-CODE, no hash of the line tells that it changed
            replace_in_file(
                repo / "aoci.code.txt", make_entry_line("README.md"), make_entry_line("README.md", function)
            )
        else:
            store_entry(repo, "README.md", function=function)

    create_branches(repo, lambda: rewrite("Ours"), lambda: rewrite("Theirs"))
    run_git(repo, "merge", "theirs", "-m", "Merge", check=driver)
    repair_index(repo)
    assert get_drift(repo) == {"stale": ["README.md"]}
    assert "[stale]" in call_tool_text(repo, "get_entries", paths=["README.md"])
    [candidate] = call_tool(repo, "maintain")["candidates"]
    assert candidate["existing_entry"] == make_entry_line("README.md", "Ours")
    assert "F:Theirs" in candidate["reason"]
    assert store_entry(repo, "README.md", function="Both")["aligned"]
    assert "Theirs" not in (repo / "aoci.code.txt").read_text()


def make_migration_step(sql):
    def run_step():
        Path("shop.db").unlink()
        execute_sqlite(f"{SCHEMA}; {sql}")
        accept_schema()

    return run_step


def migrate_both_branches(repo, ours, theirs):
    write_files(repo, {".gitignore": "*.db\n"})
    use_sqlite(SCHEMA)
    accept_schema()
    commit_all(repo)
    create_branches(repo, make_migration_step(ours), make_migration_step(theirs))
    execute_sqlite(theirs)


@pytest.mark.parametrize("driver", [True, False])
def test_migrations_accepted_on_two_branches_merge(repo, driver):
    migrate_both_branches(repo, "ALTER TABLE orders ADD total", "DROP TABLE stock; CREATE TABLE tills (id)")
    if driver:
        register_driver(repo)
    run_git(repo, "merge", "theirs", "-m", "Merge", check=driver)
    assert repair_index(repo) == ([] if driver else [".aoci/database-baseline.json"])
    live = run_cli("database", "verify", "--json").json
    assert live["summary"]["unchanged"] == 2
    assert live["source_snapshot_sha256"] in (repo / ".aoci/database-baseline.json").read_text()


def test_table_migrated_on_both_branches_requires_acceptance(repo):
    migrate_both_branches(repo, "ALTER TABLE orders ADD total", "ALTER TABLE orders ADD tax")
    register_driver(repo)
    run_git(repo, "merge", "theirs", "-m", "Merge")
    assert run_cli("verify", "--json", exit_code=1).json["governance"]["result"] == "evidence_required"
    accept_schema()
    orders = next(
        candidate
        for candidate in call_tool(repo, "maintain")["candidates"]
        if "orders" in candidate["object_ref"]
    )
    assert "total" in orders["evidence"]
    assert "tax" in orders["evidence"]


def test_entry_merged_with_other_branch_source_is_stale(repo):
    create_indexed_repo(repo)
    register_driver(repo)
    create_branches(
        repo,
        lambda: store_entry(repo, "store/stock.py", function="Of the old source"),
        make_branch_step(repo, "bob", "store/stock.py"),
    )
    run_git(repo, "merge", "theirs", "-m", "Merge")
    assert get_drift(repo) == {"stale": ["store/stock.py"]}


def test_merge_keeps_comments_from_both_branches(repo):
    create_indexed_repo(repo)
    register_driver(repo)
    volume, stock = repo / "aoci.code.txt", make_entry_line("stock.py")
    create_branches(
        repo,
        lambda: replace_in_file(volume, stock, f"{stock}\n# ours"),
        lambda: replace_in_file(volume, stock, f"{stock}\n# theirs"),
    )
    run_git(repo, "merge", "theirs", "-m", "Merge")
    assert {"# ours", "# theirs"} < set(volume.read_text().splitlines())
    run_cli("verify")


volume_states = st.dictionaries(st.sampled_from(["a", "b", "x/a", "x/b", "x/y z/a"]), st.sampled_from("123"))


@given(volume_states, volume_states, volume_states)
def test_merge_keeps_every_one_sided_change(base, ours, theirs):
    def volume(state):
        return (
            Volume.create_empty("/r")
            .with_changes({path: make_entry_line(path, text) for path, text in state.items()})
            .text.encode()
        )

    text = merge_index_file(Path("/r"), "aoci.code.txt", volume(base), volume(ours), volume(theirs)).decode()
    joined = Volume.parse(text, "/elsewhere")
    merged = joined.lines
    for path in {*base, *ours, *theirs}:
        old, mine, other = base.get(path), ours.get(path), theirs.get(path)
        expected = other if mine == old else mine if other == old else mine or other
        assert merged.get(path) == (expected and make_entry_line(path, expected))
        lost = other not in (None, old, expected)
        assert (f"F:{other} " in joined.conflict_comments.get(path, "")) == lost


def test_table_entries_merge_and_are_searchable(repo):
    use_sqlite('CREATE TABLE orders (id); CREATE TABLE "订单 行" (id)')
    accept_schema()
    commit_all(repo)
    register_driver(repo)

    def author(name, function):
        [table] = [
            candidate
            for candidate in call_tool(repo, "maintain")["candidates"]
            if candidate["object_ref"].endswith(quote(name))
        ]
        entry = {"object_ref": table["object_ref"], "candidate_id": table["candidate_id"]}
        assert (
            call_tool(repo, "update_entry", **entry, new_entry=make_entry_line(name, function, "TB5T"))[
                "status"
            ]
            == "applied"
        )

    create_branches(
        repo, lambda: author("orders", "Holds checkouts"), lambda: author("订单 行", "保存订单明细")
    )
    run_git(repo, "merge", "theirs", "-m", "Merge")
    assert run_cli("verify", "--json").json["entry_count"] == 2
    assert make_entry_line("订单 行", "保存订单明细", "TB5T") in call_tool_text(
        repo, "search", keyword="明细"
    )
    assert "database://primary/main/orders[TB5T]" in call_tool_text(repo, "overview", task="checkout")
