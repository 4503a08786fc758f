import json

import pytest

from backstory.core.errors import BackstoryError
from tests.index.support import (
    answer_batch,
    call_tool,
    call_tool_text,
    create_indexed_repo,
    get_drift,
    get_offered_paths,
    get_path,
    make_entry_line,
    make_proposal,
    replace_in_file,
    snapshot_files,
    store_entry,
)
from tests.support import commit_all, make_fake_token, run_cli, run_git, write_files

STOCK = "store/stock.py"


@pytest.fixture
def shop(repo):
    return create_indexed_repo(repo)


def test_update_reports_all_findings_and_writes_nothing(shop):
    invalid_lines = {
        "fras_f_too_long": make_entry_line("", "x" * 161),
        "fras_r_too_many_items": make_entry_line("", r=",".join(f"code:{n}" for n in range(9))),
        "fras_r_too_long": make_entry_line("", r="code:" + "x" * 356),
        "fras_r_not_canonical": make_entry_line("", r="orders.py"),
        "fras_a_too_many_items": make_entry_line("", a="a,b,c,d,e,f,g"),
        "fras_a_too_long": make_entry_line("", a="x" * 401),
        "fras_a_empty": make_entry_line("", a=""),
        "fras_s_too_long": make_entry_line("", tag="DB3T", s="x" * 51),
        "fras_tag_invalid": make_entry_line("", tag="QB5T"),
        "fras_structure_invalid": make_entry_line("", "a | b"),
        "entry_holds_secret": make_entry_line("", s=f"Uses {make_fake_token()}"),
        "entry_name_mismatch": "x" + make_entry_line(""),
    }
    write_files(shop, {rule: f"{rule}\n" for rule in invalid_lines})
    entries = [
        make_proposal(shop, STOCK, function="Fine"),
        *(make_proposal(shop, rule, rule + entry) for rule, entry in invalid_lines.items()),
    ]
    before = snapshot_files(shop, "aoci*")
    reply = call_tool(shop, "update_entry", entries=entries)
    assert (reply["status"], reply["formal_writes_started"]) == ("repair_required", False)
    assert [(finding["candidate_index"], finding["rule_code"]) for finding in reply["findings"]] == list(
        enumerate(invalid_lines, 2)
    )
    assert reply["retry_scope"] == [f"code:{rule}" for rule in invalid_lines]
    assert (reply["findings"][4]["expected"], reply["findings"][4]["actual"]) == (
        "max_items=6",
        "item_count=7",
    )
    assert make_fake_token() not in json.dumps(reply)
    assert snapshot_files(shop, "aoci*") == before


@pytest.mark.parametrize("function", ["two\nlines", "an \x1b[31mescape", "half \ud83d"])
def test_update_rejects_unprintable_or_multiline_entry(shop, function):
    reply = call_tool(shop, "update_entry", **make_proposal(shop, STOCK, function=function))
    assert [finding["rule_code"] for finding in reply["findings"]] == ["fras_structure_invalid"]


@pytest.mark.parametrize(
    "path", ["../x.py", "/etc/hosts", "C:\\x.py", "aoci.txt", "tests/test_orders.py", ".env"]
)
def test_update_rejects_path_out_of_scope(shop, path):
    write_files(shop, {".env": "A=1\n"})
    reply = call_tool(
        shop, "update_entry", path=path, new_entry=make_entry_line(path), source_sha256="0" * 64
    )
    assert reply["findings"][0]["rule_code"] in ("path_unsafe", "not_in_scope")


def test_oversized_entry_can_be_confirmed_but_not_written(shop):
    replace_in_file(shop / "aoci.meta.txt", "C7-4≤200", "C7-4≤900")
    replace_in_file(
        shop / "aoci.code.txt",
        make_entry_line(STOCK),
        make_entry_line(STOCK, tag="D.B.5.T", r="orders.py", s="x" * 800),
    )
    assert call_tool(shop, "update_entry", **make_proposal(shop, STOCK) | {"new_entry": "", "confirm": True})[
        "aligned"
    ]
    assert (
        call_tool(shop, "update_entry", **make_proposal(shop, STOCK, s="y" * 201))["status"]
        == "repair_required"
    )
    store_entry(shop, STOCK, tag="D.B.5.T", r="orders.py")  # old forms may stay while they are unchanged


def test_update_enforces_token_band(shop):
    run_cli("config", "set", "cognition_budget.r", '[{"min_c": 1, "max_c": 9, "max_tokens": 5}]')
    store_entry(shop, STOCK, r="code:store/orders.py")
    run_cli("config", "set", "cognition_budget.mode", "enforce")
    reply = call_tool(shop, "update_entry", **make_proposal(shop, STOCK, r="code:web/pages.tsx"))
    assert reply["findings"][0]["rule_code"] == "fras_r_over_budget"


def test_update_stops_when_source_changed_since_read(shop):
    entries = [make_proposal(shop, "README.md", function="New"), make_proposal(shop, STOCK)]
    write_files(shop, {STOCK: "changed\n"})
    reply = call_tool(shop, "update_entry", entries=entries)
    assert (reply["status"], reply["stop"]["code"]) == ("stopped", "source_changed")
    assert run_git(shop, "status", "--porcelain") == f"M {STOCK}"


def test_update_strips_fences_warns_on_size_band_and_is_idempotent(shop):
    entry = make_entry_line(STOCK, "Reserves", tag="DB5L")
    assert store_entry(shop, STOCK, f"```text\n{entry}\n```")["audit"]["warnings"] == [
        f"{STOCK}: E should be T for 2 lines"
    ]
    before = snapshot_files(shop, "aoci*") | snapshot_files(shop, ".aoci/*")
    store_entry(shop, STOCK, entry)
    assert snapshot_files(shop, "aoci*") | snapshot_files(shop, ".aoci/*") == before
    assert get_offered_paths(call_tool(shop, "maintain", intent="cognition_optimization"))[0] == STOCK


def test_update_rejects_oversized_and_mixed_calls(shop):
    with pytest.raises(BackstoryError, match="at most 200"):
        call_tool(shop, "update_entry", entries=[make_proposal(shop, STOCK)] * 201)
    with pytest.raises(BackstoryError, match="Both"):
        call_tool(shop, "update_entry", entries=[make_proposal(shop, STOCK)], **make_proposal(shop, STOCK))


def test_remove_entry_accepts_only_orphans(shop):
    assert "still exists" in run_cli("remove-entry", "--path", STOCK, exit_code=2).stderr
    (shop / "web/page.tsx").unlink()
    assert store_entry(shop, STOCK, function="Reserves")["orphan_remove_candidates"] == ["code:web/page.tsx"]
    assert call_tool(shop, "remove_entry", path="code:web/page.tsx")["aligned"]
    assert "web/" not in (shop / "aoci.code.txt").read_text() + (shop / ".aoci/baseline.json").read_text()


def test_update_entry_command_previews_writes_and_rejects(shop):
    source_hash = make_proposal(shop, STOCK)["source_sha256"]
    command = ("update-entry", "--path", "store\\stock.py", "--source-sha256", source_hash, "--entry")
    run_cli(*command, make_entry_line(STOCK, "Reserves"), "--preview")
    assert "fras_f_too_long" in run_cli(*command, make_entry_line(STOCK, "x" * 200), exit_code=2).stdout
    assert run_git(shop, "status", "--porcelain") == ""
    assert run_cli(*command, make_entry_line(STOCK, "Reserves")).stdout == "applied: the index is aligned.\n"


@pytest.mark.parametrize("commits", [0, 3])
def test_maintain_includes_diff_and_entry_can_be_confirmed(shop, commits):
    for number in range(commits):
        replace_in_file(shop / "store/orders.py", f"order_{number}()", f"renamed_{number}()")
        commit_all(shop)
    replace_in_file(shop / "store/orders.py", "return 15", f"return '{make_fake_token()}'")
    [candidate] = call_tool(shop, "maintain")["candidates"]
    assert candidate["existing_entry"] == make_entry_line("orders.py")
    assert "@@ -30,5 +30,5 @@\n     return 14\n def order_15():\n-    return 15\n+" in candidate["diff"]
    assert candidate["diff"].count("+def renamed_") == commits
    assert make_fake_token() not in candidate["diff"]
    confirmed = {"path": get_path(candidate), "candidate_id": candidate["candidate_id"], "confirm": True}
    assert call_tool(shop, "update_entry", entries=[confirmed])["aligned"]
    assert run_git(shop, "diff", "aoci.code.txt") == ""


def test_maintain_omits_diff_when_old_version_is_not_in_git(repo):
    write_files(repo, {"a.py": "1\n"})
    run_git(repo, "checkout", "-q", "--orphan", "unborn")
    run_cli("scan")
    store_entry(repo, "a.py")
    write_files(repo, {"a.py": "2\n"})
    assert "diff" not in call_tool(repo, "maintain")["candidates"][0]


def test_maintain_omits_diff_for_possible_secret_file(shop):
    write_files(shop, {"passwords.csv": "ann,one\n"})
    replace_in_file(
        shop / "aoci.code.txt",
        make_entry_line("README.md"),
        f"{make_entry_line('README.md')}\n{make_entry_line('passwords.csv')}",
    )
    store_entry(shop, "passwords.csv")
    commit_all(shop)
    write_files(shop, {"passwords.csv": "ann,two\n"})
    [candidate] = call_tool(shop, "maintain")["candidates"]
    assert (get_path(candidate), candidate.get("diff")) == ("passwords.csv", None)


def test_maintain_fetches_nothing_in_partial_clone(shop, home):
    write_files(shop, {STOCK: "changed\n"})
    commit_all(shop)
    run_git(shop, "config", "uploadpack.allowFilter", "true")
    run_git(home, "clone", "-q", "--filter=blob:none", shop.as_uri(), "partial")
    before = run_git(home / "partial", "count-objects", "-v")
    assert "diff" not in call_tool(home / "partial", "maintain")["candidates"][0]
    assert run_git(home / "partial", "count-objects", "-v") == before


def test_maintain_offers_old_line_for_moved_and_edited_file(shop):
    (shop / STOCK).unlink()
    write_files(shop, {"lib/stock.py": "changed\n"})
    assert call_tool(shop, "maintain")["candidates"][0]["existing_entry"] == make_entry_line(STOCK)


def test_maintain_orders_important_files_first_and_reported_files_last(repo):
    write_files(
        repo,
        {name: f"{name}\n" * 50 for name in ("a/docs/x.md", "examples/a.py", "src/engine.py", "src/main.py")},
    )
    run_cli("scan")
    order = get_offered_paths(call_tool(repo, "maintain"))
    assert order == ["src/main.py", "src/engine.py", "examples/a.py", "a/docs/x.md"]
    call_tool_text(repo, "report", path="src/main.py", note=f"Cannot tell what {make_fake_token()} is for")
    last = call_tool(repo, "maintain")["candidates"][-1]
    assert get_path(last) == "src/main.py"
    assert last["reported"].startswith("Cannot tell")
    assert make_fake_token() not in (repo / ".aoci/reports.jsonl").read_text()
    store_entry(repo, "src/main.py")
    assert run_cli("status", "--json").json["reports"] == {}


def test_report_requires_file_and_expires_on_deletion(repo):
    create_indexed_repo(repo)
    with pytest.raises(BackstoryError, match="no file"):
        call_tool_text(repo, "report", path="store/stok.py", note="Unclear")
    call_tool_text(repo, "report", path="store/stock.py", note="Unclear")
    (repo / "store/stock.py").unlink()
    assert run_cli("status", "--json").json["reports"] == {}


def test_shards_partition_build_with_one_call_per_batch(repo):
    write_files(repo, {f"pkg/m{number}.py": f"{number}\n" for number in range(40)})
    run_cli("scan")
    run_cli("config", "set", "code_cognition_batch_entries", "8")
    replies = {shard: call_tool(repo, "maintain", shard=shard) for shard in ("1/3", "2/3", "3/3")}
    written = []
    for shard, reply in replies.items():
        assert f'shard:"{shard}"' in reply["next_action"]
        while reply["candidates"]:
            assert len(reply["candidates"]) <= 8
            written += get_offered_paths(reply)
            reply = call_tool(repo, "update_entry", shard=shard, **answer_batch(reply))
    assert len(written) == len(set(written)) == 40
    assert get_drift(repo) == {}


def test_batch_is_limited_to_transport_budget(repo):
    write_files(repo, {f"{'deep/' * 80}m{number}.py": f"{number}\n" for number in range(50)})
    run_cli("scan")
    reply = call_tool_text(repo, "maintain")
    assert 20_000 < len(reply.encode()) <= 24 * 1024
    assert json.loads(reply)["code_plan"]["continuation_required"]


def test_update_entry_command_computes_hash(shop):
    write_files(shop, {STOCK: "changed\n", "new.py": "1\n"})
    run_cli("update-entry", "--path", STOCK, "--confirm")
    run_cli("update-entry", "--path", "new.py", "--entry", make_entry_line("new.py"))
    assert get_drift(shop) == {}
    assert "not_in_scope" in run_cli("update-entry", "--path", "none.py", "--confirm", exit_code=2).stdout


def test_update_sets_project_lines(shop):
    call_tool(shop, "update_entry", root_overview={"invariants": "Money is in cents \\1"})
    assert "\n#Project: shop\n#Global-Invariants: Money is in cents \\1\n" in (shop / "aoci.txt").read_text()
    with pytest.raises(BackstoryError, match="one line"):
        call_tool(shop, "update_entry", root_overview={"project": "a\n#Volume: x"})
