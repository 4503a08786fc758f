"""Table entries: their states, their links to code, and the loop that an agent runs."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from backstory.index.authoring.maintain import maintain_index
from backstory.index.authoring.requests import EntryProposal
from backstory.index.authoring.update import update_entries
from backstory.index.lookup.table_report import build_table_report
from tests.index.database.support import (
    EVIDENCE_DIRECTORY,
    accept_schema,
    edit_source,
    execute_sqlite,
    snapshot_tables,
    use_server,
    use_sqlite,
)
from tests.support import BACKSTORY, commit_all, copy_sample, run_cli, run_git, write_files

pytestmark = pytest.mark.usefixtures("repo")

MAIN = "database://primary/main"
LINKS = {
    "store.py": f"{MAIN}/orders,code:gone.py",
    "web.py": "code:store.py",
    "report.py": "-",
    "packing.py": f"{MAIN}/订单 lines",
    "island.py": "code:gone.py",
    "orders": f"{MAIN}/订单 lines,code:report.py",
    "订单 lines": "-",
}


def build_entry(name: str) -> str:
    tag = "PB5T" if name.endswith(".py") else "TB5T"
    return f"{name}[{tag}]: F:Looks after {name} | R:{LINKS.get(name, '-')} | A:- | S:-"


def write_entries(root: Path) -> None:
    while candidate_ids := {
        candidate.object_ref: candidate.candidate_id for candidate in maintain_index(root).candidates
    }:
        proposals = [
            EntryProposal(object_ref=ref, candidate_id=id, new_entry=build_entry(get_ref_name(ref)))
            for ref, id in candidate_ids.items()
        ]
        assert update_entries(root, proposals).status == "applied"


def get_ref_name(ref: str) -> str:
    return unquote(ref.removeprefix("code:").rpartition("/")[2])


def get_states(code: int) -> dict[str, str]:
    items = run_cli("database", "cognition", "status", "--json", exit_code=code).json["items"]
    return {get_ref_name(item["object_ref"]): item["state"] for item in items}


@pytest.fixture
def shop(repo) -> Path:
    """Two tables and five files, each with a current entry."""
    write_files(repo, {name: "pass\n" for name in LINKS if name.endswith(".py")})
    use_sqlite('CREATE TABLE orders (id INTEGER PRIMARY KEY); CREATE TABLE "订单 lines" (id)')
    accept_schema()
    write_entries(repo)
    return repo


def test_maintain_offers_no_table_before_acceptance(repo):
    use_sqlite("CREATE TABLE orders (id)")
    [sha] = [item["current_sha256"] for item in run_cli("database", "snapshot", "--json").json["items"]]

    assert maintain_index(repo, "database").candidates == []
    assert maintain_index(repo, "database").result == "evidence_required"
    proposal = EntryProposal(object_ref=f"{MAIN}/orders", source_sha256=sha, new_entry=build_entry("orders"))
    assert update_entries(repo, [proposal]).status != "applied"
    assert not Path("aoci.database.txt").exists()


def test_impact_follows_links_in_both_directions_and_stops_at_missing_entries(shop):
    result = run_cli("cognition", "system", "impact", "--object", f"{MAIN}/orders", "--json").json

    orders, lines = f"{MAIN}/orders", f"{MAIN}/%E8%AE%A2%E5%8D%95%20lines"
    assert result["database_object_ref"] == orders
    assert [list(code.values()) for code in result["affected_code_objects"]] == [
        ["code:packing.py", 2, [orders, lines, "code:packing.py"], "transitive_explicit_relation"],
        ["code:report.py", 1, [orders, "code:report.py"], "explicit_relation"],
        ["code:store.py", 1, [orders, "code:store.py"], "explicit_relation"],
        ["code:web.py", 2, [orders, "code:store.py", "code:web.py"], "transitive_explicit_relation"],
    ]
    assert (
        "  2  web.py  via store.py"
        in run_cli("cognition", "system", "impact", "--object", "main.orders").stdout
    )
    assert (
        "no entry and no evidence"
        in run_cli("cognition", "system", "impact", "--object", "order", exit_code=2).stderr
    )


def test_impact_reads_aoci_index(repo):
    copy_sample("aoci/shop", repo)
    result = run_cli(
        "cognition", "system", "impact", "--object", "database://primary/public/order_lines", "--json"
    ).json
    assert {code["object_ref"]: code["distance"] for code in result["affected_code_objects"]} == {
        "code:store/orders.py": 2,
        "code:store/stock.py": 3,
        "code:web/(shop)/seed packs/[...slug].tsx": 3,
    }


def test_snapshot_lists_code_to_recheck_after_schema_change(shop):
    assert build_table_report(shop, "orders").recheck == []
    execute_sqlite("ALTER TABLE orders ADD total INT")

    assert "recheck: code:report.py, code:store.py" in run_cli("database", "snapshot").stdout

    assert get_states(1) == {"orders": "cognition_stale", "订单 lines": "cognition_current"}
    assert maintain_index(shop).candidates == []
    for _ in ("before acceptance", "after it"):
        report = build_table_report(shop, "orders")
        assert (report.stale, report.changes) == (True, ["+ total INT"])
        assert report.recheck == ["code:report.py", "code:store.py"]
        accept_schema()
    assert maintain_index(shop).candidates[0].reason.endswith("recheck code:report.py,code:store.py")
    write_entries(shop)
    assert (build_table_report(shop, "orders").stale, build_table_report(shop, "orders").recheck) == (
        False,
        [],
    )
    assert build_table_report(shop, "store.py") is None


def test_check_passes_in_clone_without_database(shop, home):
    Path("shop.db").unlink()
    commit_all(shop)
    run_git(shop, "clone", ".", home / "clone")
    assert run_cli("check", "--json", "--repo", home / "clone").json["governance"]["findings"] == []
    run_cli("database", "cognition", "status", "--repo", home / "clone")
    bundle = ["database", "evidence", "bundle", "--object", "orders", "--json"]
    assert "database snapshot" in run_cli(*bundle, "--repo", home / "clone", exit_code=2).stderr
    assert run_cli(*bundle).json["existing_database_entry"] == build_entry("orders")


def test_newer_acceptance_supersedes_local_snapshot(shop, home):
    shutil.copytree(EVIDENCE_DIRECTORY, home / "mine")
    execute_sqlite("ALTER TABLE orders ADD total INT")
    accept_schema()
    write_entries(shop)
    shutil.rmtree(EVIDENCE_DIRECTORY)
    shutil.copytree(home / "mine", EVIDENCE_DIRECTORY)

    assert set(get_states(0).values()) == {"cognition_current"}


def test_corrupt_baseline_blocks_only_table_entries(shop):
    baseline = Path(".aoci/database-baseline.json")
    baseline.write_bytes(b"<<<<<<< ours\n" + baseline.read_bytes()[:-9])
    write_files(shop, {"new.py": "pass\n"})

    assert [candidate.object_ref for candidate in maintain_index(shop).candidates] == ["code:new.py"]
    assert set(get_states(1).values()) == {"evidence_invalid"}
    assert "Restore one version" in run_cli("database", "snapshot", exit_code=2).stderr


def test_maintain_reports_decoded_table_name_and_truncation(repo):
    columns = ", ".join(f"a_rather_long_column_name_{number}" for number in range(900))
    use_sqlite(f'CREATE TABLE "宽" ({columns})')
    accept_schema()

    [candidate] = maintain_index(repo, "database").candidates

    assert candidate.evidence.startswith("Entry name: 宽\n")
    assert "_899" not in candidate.evidence
    assert "_899" in run_cli(*candidate.evidence.splitlines()[-1].split()[3:]).stdout


def test_cognition_status_reports_each_state(shop):
    volume = Path("aoci.database.txt")
    volume.write_bytes(volume.read_bytes().replace(b"Looks after orders", b"Holds checkouts"))
    execute_sqlite('DROP TABLE "订单 lines"; CREATE TABLE fresh (id)')
    accept_schema()
    orphan = {"订单 lines": "cognition_orphan"}
    assert get_states(1) == {"orders": "cognition_unbaselined", "fresh": "cognition_missing"} | orphan

    shutil.rmtree(EVIDENCE_DIRECTORY / "tables")
    assert get_states(1) == {"orders": "evidence_invalid", "fresh": "evidence_invalid"} | orphan
    shutil.rmtree(EVIDENCE_DIRECTORY)
    assert get_states(1) == {"orders": "evidence_unavailable", "fresh": "evidence_unavailable"} | orphan
    snapshot_tables()
    assert get_states(1)["fresh"] == "cognition_missing"
    edit_source(enabled=False)
    assert set(get_states(0).values()) == {"source_disabled"}


def test_reading_entries_imports_no_connection_code(shop):
    code = """import sys, pathlib
from backstory.index.authoring import maintain, update
from backstory.index.lookup import table_report
maintain.maintain_index(pathlib.Path.cwd())
table_report.build_table_report(pathlib.Path.cwd(), "orders")
print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "backstory.index.database.entry_status" in loaded
    assert not {f"backstory.index.database.{name}" for name in ("engines", "credentials")} & set(
        loaded.split()
    )


@pytest.mark.slow
def test_mcp_client_maintains_postgresql_entries(repo, postgres):
    database = use_server(
        postgres,
        """CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE "Orders" (id int);
        CREATE TABLE "订单" (id int); COMMENT ON TABLE orders IS 'Cancelled rows stay'""",
    )
    run_cli("database", "snapshot")

    async def run_agent(client: ClientSession) -> None:
        async def call_tool(tool: str, **arguments: object) -> str:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.content[0].text

        async def submit_entries(offer: dict, **arguments: object) -> dict:
            entries = [
                {"object_ref": candidate["object_ref"], "candidate_id": candidate["candidate_id"]}
                | (
                    {"confirm": True}
                    if candidate["change"] == "update"
                    else {"new_entry": build_entry(get_ref_name(candidate["object_ref"]))}
                )
                for candidate in offer["candidates"]
            ]
            return json.loads(await call_tool("aoci_update_entry", entries=entries, **arguments))

        assert json.loads(await call_tool("aoci_maintain"))["result"] == "evidence_required"
        accept_schema()
        text = await call_tool("aoci_maintain")
        assert "id integer not null" in text
        assert "Cancelled rows stay" in text
        assert (await submit_entries(json.loads(text)))["aligned"]
        assert build_entry("订单") in await call_tool("aoci_search", keyword="订单")

        postgres.execute('ALTER TABLE orders ADD total bigint; DROP TABLE "Orders"', database)
        run_cli("database", "snapshot")
        assert (
            "stale"
            in (await call_tool("aoci_get_entries", object_refs=["database://primary/public/orders"])).lower()
        )
        accept_schema()
        text = await call_tool("aoci_maintain")
        assert "+ total bigint" in text
        offer = json.loads(text)

        postgres.execute("ALTER TABLE orders ADD note text", database)
        accept_schema()
        assert (await submit_entries(offer))["status"] == "stopped"
        offer = json.loads(await call_tool("aoci_maintain"))
        assert (await submit_entries(offer, removals=offer["orphan_remove_candidates"]))["aligned"]

    async def connect() -> None:
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_DSN")}
        server = StdioServerParameters(
            command=BACKSTORY[0], args=[*BACKSTORY[1:], "mcp"], env=environment, cwd=repo
        )
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as client:
            await client.initialize()
            await run_agent(client)

    asyncio.run(connect())
    assert get_states(0) == {"orders": "cognition_current", "订单": "cognition_current"}
    run_cli("check")


@pytest.mark.slow
@pytest.mark.parametrize("has_property_hashes", [True, False])
def test_property_change_makes_entry_stale_until_rewritten(postgres, repo, home, has_property_hashes):
    database = use_server(postgres, "CREATE TYPE state AS ENUM ('open'); CREATE TABLE orders (state state)")
    accept_schema()
    if not has_property_hashes:  # as accepted by another program
        Path(".aoci/database-properties.txt").unlink()
    (old_candidate,) = (item for item in maintain_index(repo).candidates if item.domain == "database")
    write_entries(repo)
    accept_schema()
    assert get_states(0) == {"orders": "cognition_current"}
    shutil.copytree(EVIDENCE_DIRECTORY, home / "old-evidence")

    postgres.execute("ALTER TYPE state ADD VALUE 'paid'", database)
    run_cli("database", "snapshot")
    assert get_states(1) == {"orders": "cognition_stale"}
    assert maintain_index(repo).candidates == []
    accept_schema()
    assert get_states(1) == {"orders": "cognition_stale"}
    assert "'paid'" in maintain_index(repo).candidates[0].evidence
    outdated_proposal = EntryProposal(
        object_ref=old_candidate.object_ref,
        candidate_id=old_candidate.candidate_id,
        new_entry=build_entry("orders"),
    )
    assert update_entries(repo, [outdated_proposal]).status != "applied"
    write_entries(repo)
    assert get_states(0) == {"orders": "cognition_current"}

    shutil.copytree(
        home / "old-evidence", EVIDENCE_DIRECTORY, dirs_exist_ok=True
    )  # as on a teammate's machine
    assert get_states(0) == {"orders": "cognition_current"}
