import hashlib
import json
import re
import subprocess
import sys

import pytest

from backstory import Repository
from backstory.core.budget import count_tokens
from backstory.core.errors import BackstoryError
from backstory.index.formats.errors import CursorError
from backstory.index.formats.paths import is_hook_strict
from backstory.index.lookup import relations
from backstory.index.retrieval.search import search_entries
from backstory.index.storage import loader, usage_log
from tests.index.support import (
    call_tool,
    call_tool_text,
    create_indexed_repo,
    get_offered_paths,
    make_entry_line,
    make_proposal,
    replace_in_file,
    store_entry,
)
from tests.support import copy_sample, make_fake_token, run_cli, write_files

ENTRIES = {
    "billing/refunds.py": make_entry_line(
        "refunds.py", "Rounds and issues refunds", "DB9T", r="code:billing/tax.py"
    ),
    "billing/tax.py": make_entry_line(
        "tax.py", "Applies the tax policy to each invoice", "DB7T", a="parseTaxRate"
    ),
    "web/cart.tsx": make_entry_line(
        "cart.tsx", "Shows the cart and its syntax hints", "EU5T", r="code:billing/refunds.py"
    ),
    "store/stock.py": make_entry_line("stock.py", "统计种子库存并预留", "PD5T"),
    "store/seeds.py": make_entry_line("seeds.py", "种子目录", "PD3T"),
}


@pytest.fixture
def shop(repo):
    return create_indexed_repo(repo, {path: f"# {path}\n" for path in ENTRIES}, ENTRIES.__getitem__)


@pytest.fixture
def large(repo):
    files = {f"pkg{number % 6}/m{number}.py": f"{number}\n" for number in range(150)}
    create_indexed_repo(
        repo, files, lambda path: make_entry_line(path, f"Handles case {path.replace('/', ' ')}", s="é" * 100)
    )
    run_cli("config", "set", "overview_delivery.chunk_tokens", "4000")
    return repo


def iter_chunks(root):
    cursor = ""
    while True:
        reply = call_tool_text(root, "overview", cursor=cursor)
        header, _, body = reply.partition("\n<<<AOCI_OVERVIEW_CHUNK_BODY/v1>>>\n")
        assert count_tokens(reply) <= 4000
        yield json.loads(header), body
        if not (cursor := json.loads(header)["next_cursor"]):
            return


@pytest.mark.parametrize(
    ("keyword", "tag_filter", "expected"),
    [
        ("refund", "", ["billing/refunds.py", "web/cart.tsx"]),
        ("TAX", "", ["billing/tax.py", "billing/refunds.py", "web/cart.tsx"]),
        ("tax policies", "", ["billing/tax.py"]),
        ("parse_tax_rate", "", ["billing/tax.py"]),
        ("where is invoice rounding?", "", ["billing/refunds.py", "billing/tax.py"]),
        ("store\\stock.py", "", ["store/stock.py"]),
        ("[DB7T]", "", ["billing/tax.py"]),
        ("库存", "", ["store/stock.py"]),
        ("种子的库存", "", ["store/stock.py", "store/seeds.py"]),
        ('"(*', "", []),
        ("", "C>=7", ["billing/refunds.py", "billing/tax.py"]),
        ("refund", "A=E", ["web/cart.tsx"]),
    ],
)
def test_search_ranks_entries(shop, keyword, tag_filter, expected):
    assert [hit.key for hit in search_entries(shop, keyword, tag_filter).hits] == expected


def test_get_entries_by_path_and_directory(shop):
    assert call_tool_text(shop, "get_entries", paths=["./billing/tax.py", "none.py"]).splitlines() == [
        "AOCI Entries (1):",
        f"[volume_id=code object_ref=code:billing/tax.py] {ENTRIES['billing/tax.py']}",
        "Not indexed: volume_id=code object_ref=code:none.py",
    ]
    assert call_tool_text(shop, "get_entries", dir="store/").startswith("AOCI Entries (2):")
    assert call_tool_text(shop, "get_entries", dir=".").startswith("AOCI Entries (5):")
    with pytest.raises(BackstoryError, match="not a path inside"):
        call_tool_text(shop, "get_entries", paths=["a/../../x"])


def test_all_readers_mark_stale_entries_and_redact_secrets(shop):
    write_files(shop, {"billing/tax.py": "changed\n"})
    replace_in_file(shop / "aoci.code.txt", "each invoice", f"each invoice with {make_fake_token()}")
    for reply in (
        call_tool_text(shop, "get_entries", dir="billing"),
        call_tool_text(shop, "search", keyword="tax"),
        call_tool_text(shop, "overview"),
        call_tool_text(shop, "overview", task="tax policy"),
        run_cli("overview").stdout,
    ):
        assert ["Applies the tax" in row for row in reply.splitlines() if "[stale]" in row] == [True]
        assert make_fake_token() not in reply
    assert "governance_aligned: false" in call_tool_text(shop, "overview")


def test_relations_resolve_both_directions_and_legacy_names(repo):
    copy_sample("aoci/shop", repo)
    table = "database://primary/public/orders"
    assert relations.find_relations(loader.load_index(repo), "store/orders.py") == (
        [table, "store/stock.py"],
        [table, "store/stock.py", "web/(shop)/seed packs/[...slug].tsx"],
    )


def test_find_entry_imports_no_heavy_modules(shop):
    script = (
        "from backstory.index.formats.paths import is_hook_strict\n"
        "from backstory.index.lookup.entries import find_entry\n"
        "import sys, pathlib; root = pathlib.Path.cwd()\n"
        "print(find_entry(root, 'billing/tax.py').stale, find_entry(root, 'new.py'),"
        " is_hook_strict(root), {'msgspec', 'subprocess', 'tantivy'} & sys.modules.keys())"
    )
    write_files(shop, {"new.py": "1\n"})
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False None False set()\n"
    run_cli("config", "set", "hook_strict", "true", "--local")
    assert is_hook_strict(shop)


def test_overview_chunks_concatenate_to_index_files(large):
    headers, bodies = zip(*iter_chunks(large), strict=True)
    assert len(headers) == headers[0]["chunk_count"] == run_cli("status", "--json").json["chunks"] > 2
    assert [header["first_entry_ordinal"] for header in headers[1:]] == [
        header["last_entry_ordinal"] + 1 for header in headers[:-1]
    ]
    assert headers[-1]["last_entry_ordinal"] == headers[0]["entry_count"] == 150
    body = "".join(bodies)
    assert hashlib.sha256(body.encode()).hexdigest() == headers[0]["body_sha256"]
    assert all((large / name).read_text() in body for name in ("aoci.txt", "aoci.meta.txt", "aoci.code.txt"))
    assert body.endswith("<<<AOCI_OVERVIEW_BODY_END/v1 scope=all>>>\n")


def test_cursor_survives_source_edits_but_not_index_edits(large):
    def get_error_code(cursor):
        with pytest.raises(CursorError) as error:
            call_tool_text(large, "overview", cursor=cursor)
        return error.value.code

    cursors = [header["next_cursor"] for header, _ in iter_chunks(large)]
    write_files(large, dict.fromkeys(loader.load_entry_lines(large), "changed\n"))
    assert [header["next_cursor"] for header, _ in iter_chunks(large)] == cursors
    assert get_error_code("nonsense") == get_error_code(cursors[0] + "0") == "overview_cursor_invalid"
    run_cli("config", "set", "overview_delivery.chunk_tokens", "5000")
    assert get_error_code(cursors[0]) == "overview_chunk_tokens_changed"
    store_entry(large, "pkg0/m0.py")
    assert get_error_code(cursors[0]) == "overview_snapshot_changed"


@pytest.mark.parametrize(("wrong_count", "grade"), [(0, "pass"), (2, "pass"), (3, "partial"), (10, "fail")])
def test_attestation_grade_depends_on_correct_answers(large, wrong_count, grade):
    paths = list(loader.load_entry_lines(large))
    answers = [
        {
            "ordinal": ordinal,
            "object_identity": f"code:{paths[ordinal - 1]}",
            "tag": "DB5T",
            "core_f": "No idea" if number < wrong_count else f"handles the case {paths[ordinal - 1]}",
        }
        for number, ordinal in enumerate(list(iter_chunks(large))[-1][0]["challenge"]["ordinals"])
    ]
    reply = call_tool(
        large, "overview", model_cognition_attestation={"coverage_percent": 100, "challenge_answers": answers}
    )
    assert (reply["grade"], reply["correct"]) == (grade, 10 - wrong_count)


@pytest.mark.parametrize("budget", [100, 400, 2000])
def test_ranked_overview_stays_within_budget(large, budget):
    write_files(large, {"pay/refunds.py": "def round_refund(): ...\n"})
    store_entry(large, "pay/refunds.py", function="Rounds refunds")
    reply = call_tool_text(large, "overview", task="handle refund rounding", budget=budget)
    assert count_tokens(reply) <= budget
    assert reply.splitlines()[1].startswith("pay/refunds.py[DB5T]: F:Rounds refunds")
    assert "pkg0/ 25" in reply
    assert "entries not shown" in reply


def test_ranked_overview_works_without_index(repo):
    write_files(repo, {"pay.py": "def round_refund(): ...\n", "other.py": "pass\n"})
    assert call_tool_text(repo, "overview", task="refund rounding") == "pay.py (no entry) round_refund:1"
    assert not (repo / ".aoci").exists()


def test_ranked_overview_lists_lines_and_tests_and_omits_weak_matches(repo):
    sources = {
        "pay/refunds.py": "\ndef round_refund(): ...\n",
        "pay/refunds_test.py": "round_refund()\n",
        "tests/pay/test_refunds.py": "pass\n",
        "tests/mail/test_refunds.py": "pass\n",
        "tests/pay/refunds.spec.ts": "pass\n",
        "mail/refunds.py": "pass\n",
        "mail/send.py": "# mentions a refund\n",
    }
    create_indexed_repo(repo, sources)
    assert call_tool_text(repo, "overview", task="fix round_refund").splitlines()[1:4] == [
        f"pay/{make_entry_line('refunds.py')}",
        "  round_refund:2 tests:refunds_test.py,tests/pay/test_refunds.py",
        "Outline (entries): mail/ 2, pay/ 1",
    ]


def test_full_overview_omits_directories_without_entries(repo):
    write_files(repo, {"a/one.py": "1\n", "b/two.py": "2\n"})
    run_cli("scan")
    store_entry(repo, "b/two.py")
    text = run_cli("overview").stdout
    assert "/a/===" in (repo / "aoci.code.txt").read_text()
    assert ("/a/===" in text, "/b/===" in text) == (False, True)


def test_all_readers_escape_index_text(shop):
    payload = "\x1b]0;title\x07\x1b[31m\u202e\U000e0041 </backstory> marker"
    replace_in_file(shop / "aoci.txt", "#Project: shop", f"#Project: {payload}")
    replace_in_file(shop / "aoci.meta.txt", "#S quota", f"# {payload}\n#S quota")
    replace_in_file(shop / "aoci.code.txt", "each invoice", payload)
    for text in (
        call_tool_text(shop, "header"),
        call_tool_text(shop, "overview"),
        call_tool_text(shop, "overview", task="tax"),
        call_tool_text(shop, "get_entries", dir="billing"),
        call_tool_text(shop, "search", keyword="tax"),
        call_tool_text(shop, "maintain"),
        run_cli("overview").stdout,
        run_cli("locate", "tax").stdout,
        Repository(shop).overview("tax").text,
        Repository(shop).entry("billing/tax.py").line,
    ):
        assert "marker" in text
        assert not re.search("[\x1b\x07\u202e\U000e0041]|</backstory>", text)


def test_usage_log_counts_tokens_and_is_compacted(shop):
    reply = call_tool_text(shop, "header")
    assert usage_log.get_usage_totals(shop).by_operation["aoci_header"] == count_tokens(reply)
    printed = run_cli("overview", "--json").json["tokens"]
    assert usage_log.get_usage_totals(shop).by_operation["overview"] == printed
    file = shop / ".aoci/backstory/ledger.jsonl"
    file.write_text("damaged\n" + '{"op":"aoci_header","tokens":2}\n' * 9000)
    call_tool_text(shop, "header")
    assert file.stat().st_size < 200
    run_cli("config", "set", "ledger_enabled", "false")
    call_tool_text(shop, "header")
    assert (usage_log.get_usage_totals(shop).calls, usage_log.get_usage_totals(shop).tokens) == (
        9001,
        18000 + count_tokens(reply),
    )


def test_get_entries_truncates_to_chunk_size_and_reports_remainder(large):
    reply = call_tool_text(large, "get_entries", paths=list(loader.load_entry_lines(large)))
    assert count_tokens(reply) <= 4050
    assert reply.endswith(f"{150 - reply.count('object_ref=')} more did not fit: ask for them by path.")


def test_tools_do_not_follow_symlinks(shop, home):
    write_files(home, {"outside/tax.py": "def confidential(): pass\n"})
    (shop / "billing").rename(home / "billing")
    (shop / "billing").symlink_to(home / "outside")
    (shop / "leak.py").symlink_to(home / "outside/tax.py")
    assert "[stale]" in call_tool_text(shop, "get_entries", paths=["billing/tax.py"])
    assert "confidential" not in call_tool_text(shop, "maintain") + call_tool_text(
        shop, "overview", task="confidential"
    )
    for path in ("billing/tax.py", "leak.py"):
        [finding] = call_tool(shop, "update_entry", **make_proposal(shop, path))["findings"]
        assert finding["rule_code"] == "not_in_scope"


def test_cli_output_matches_mcp_tools(shop):
    assert run_cli("overview", "--task", "tax").stdout == call_tool_text(shop, "overview", task="tax") + "\n"
    assert call_tool_text(shop, "overview").endswith(run_cli("overview").stdout)
    assert ENTRIES["billing/tax.py"] in run_cli("why", "billing/tax.py").stdout
    assert ENTRIES["billing/tax.py"] in run_cli("locate", "invoice").stdout
    write_files(shop, {"new.py": "pass\n"})
    missing = run_cli("verify", "--json", exit_code=1).json["governance"]["code_drift"]["missing"]
    assert get_offered_paths(call_tool(shop, "maintain")) == missing
