import json
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest

from backstory import Archive, BackstoryError, Repository
from backstory.archive.model.repository_identity import identify_directory
from backstory.archive.team.documents import build_name_tag
from tests.archive.team.support import share_and_push
from tests.histories import ClaudeLog, write_long_session
from tests.mcp.test_memory_tools import call_tool, parse_session_ids
from tests.support import commit_all, create_repo, make_fake_token, run_cli, run_git, write_files

pytestmark = pytest.mark.slow


@pytest.fixture
def bob(team, repo):
    """Bob has pushed a long session. The test continues in Ada's empty home."""
    write_long_session(team.switch_home("bob"), repo)
    share_and_push()
    team.switch_home("home")


def test_team_hit_references_message_and_chunk_without_local_paths(bob):
    archive = Archive(team=True)
    [hit] = archive.search("longx33")

    assert (hit.machine, hit.reopen, hit.cwd) == ("bob", None, "")
    assert hit.path.startswith("team:bob/store/acme/shop/")
    for name in ("lo", "long@bob"):
        assert (
            archive.transcript(name, start=hit.position, limit=1).messages[0].text
            == "Look into longx33 please"
        )
    assert archive.transcript("long", start=-1).messages[0].text.startswith("Step 39")
    chunk = archive.read(hit.path)
    assert (chunk.machine, "longx33" in chunk.content) == ("bob", True)
    assert archive.read(hit.path.split("/")[-1]) == Archive().read(hit.path) == chunk
    assert "longx33" in run_cli("read", "--team", hit.path).stdout
    output = run_cli("search", "--team", "longx33").stdout
    assert ("long  bob" in output, "reopen" in output) == (True, False)
    assert run_cli("steer", "--team", "--json").json["items"][0]["machine"] == "bob"
    assert Archive().search("longx33") == []
    assert "by words only" in run_cli("search", "--team", "--semantic", "x", exit_code=2).stderr


def test_same_session_on_two_machines_is_distinguished(team, home, repo):
    ClaudeLog(home, repo).add_turn("hello").add_turn("went left")
    share_and_push()
    ClaudeLog(team.switch_home("bob"), repo).add_turn("hello").add_turn("went right")
    share_and_push()
    archive = Archive(team=True)

    assert sorted(hit.machine for hit in archive.search("hello")) == ["ada", "bob"]
    assert archive.transcript("s1@ada").messages[2].text == "went left"
    with pytest.raises(BackstoryError, match="s1@bob"):
        archive.transcript("s1")


def test_path_identity_is_scoped_to_its_machine(team, home, tmp_path):
    workspace = create_repo(tmp_path / "workspace")
    ClaudeLog(home, workspace, "adas").add_turn("hello")
    share_and_push("workspace")
    ClaudeLog(team.switch_home("bob"), workspace, "bobs").add_turn("hello")
    share_and_push("workspace")
    archive, scope = Archive(team=True), identify_directory(workspace).repositories

    assert [hit.session_id for hit in archive.search("hello", repository=scope)] == ["bobs"]
    with pytest.raises(BackstoryError, match="No session"):
        archive.transcript("adas", repository=scope)
    with pytest.raises(BackstoryError, match="No chunk"):
        archive.read(archive.steer(session_id="adas")[0].path, repository=scope)


def rewrite_document(team, change):
    """Modify the stored document, as a client without sanitizing could."""
    [document] = [document for document in team.list_documents() if document["part"] == 0]
    summary = json.loads(b64decode(document["outline"]))
    change(document, summary)
    document |= {
        "talk": "hello",
        "tags": [build_name_tag(summary["path"])],
        "outline": b64encode(json.dumps(summary).encode()).decode(),
    }
    team.node.request("PUT", f"/{team.index}/_doc/{document.pop('id')}?refresh=true", document)


def test_team_text_is_sanitized_and_redacted(team, home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    share_and_push()
    raw = f"hello \x1b]0;title\x07 {make_fake_token()}"

    def change(document, summary):
        document["messages"][0] |= {"text": raw, "time": raw, "files": [raw]}
        summary["opening"] = raw
        summary["meta"] |= {"title": raw, "branch": raw, "cwd": "/etc", "files_edited": [raw]}

    rewrite_document(team, change)
    archive = Archive(team=True)
    [hit] = archive.search("hello")
    output = repr([hit, archive.steer(), archive.read(hit.path), archive.transcript("s1")])
    assert "[REDACTED_GITHUB_TOKEN]" in hit.snippet
    assert not any(text in output for text in (make_fake_token(), "\\x1b", "/etc"))


@pytest.mark.parametrize(
    "change",
    [
        lambda _, summary: summary.update(path="store/acme/shop/local.md"),
        lambda _, summary: summary.pop("meta"),
        lambda document, _: document["messages"][0].update(role="king"),
    ],
)
def test_search_is_partial_when_document_is_corrupt(team, home, repo, change):
    ClaudeLog(home, repo).add_turn("hello")
    share_and_push()
    rewrite_document(team, change)
    results = run_cli("search", "--team", "hello", "--json").json
    assert (results["items"], results["partial"]) == ([], True)


def test_search_is_partial_when_shard_is_lost(team, home, repo):
    for number in range(12):
        ClaudeLog(home, repo, f"s{number}").add_turn("hello")
    share_and_push()
    assert not run_cli("search", "--team", "hello", "--json").json["partial"]
    # An index with no node to live on, behind the same name, is a shard that cannot answer.
    mappings = team.node.request("GET", f"/{team.index}/_mapping")[team.index]
    unassigned = {"settings": {"index.routing.allocation.require._name": "none"}}
    team.node.request("PUT", "/stranded?wait_for_active_shards=0", mappings | unassigned)
    for index in ("stranded", team.index):
        team.node.request("PUT", f"/{index}/_alias/both")
    run_cli("config", "set", "--user", "team.index", "both")

    for command in (["search", "hello"], ["steer"]):
        run = run_cli(*command, "--team", "--limit", 12, "--json", "--quiet")
        assert (len(run.json["items"]), run.json["partial"]) == (12, True)
        assert run.stderr == "Partial result: some of the cluster's shards did not answer.\n"
    assert "shards do not answer" in run_cli("team", "push", exit_code=2).stderr


def test_document_level_rule_limits_reads_but_not_forget(team, home, repo, tmp_path):
    ClaudeLog(home, repo, "open").add_turn("hello")
    ClaudeLog(home, create_repo(tmp_path / "pay", "https://github.com/acme/pay"), "closed").add_turn(
        "hello payroll"
    )
    share_and_push("acme/")
    path = Archive(team=True).search("payroll")[0].path
    # It narrows every search as a role's document-level rule does.
    rule = {"filter": {"terms": {"repository": ["github.com/acme/shop"]}}}
    team.node.request("PUT", f"/{team.index}/_alias/role", rule)
    run_cli("config", "set", "--user", "team.index", "role")
    archive = Archive(team=True)

    for results in (archive.search("hello payroll"), archive.steer(), archive.sessions()):
        assert [item.session_id for item in results] == ["open"]
    assert "No chunk" in run_cli("read", path, exit_code=2).stderr
    run_cli("forget", "--session", "closed", "--yes")
    assert team.count_chunks() == {"open": 1}


def test_why_reports_teammate_edit_and_commit(team, repo):
    write_files(repo, {"shop/cart.py": "total = 0\n"})
    commit_all(repo, "Round totals")
    log = ClaudeLog(
        team.switch_home("bob"), repo, start=f"{datetime.now(UTC) - timedelta(minutes=1):%Y-%m-%dT%H:%M}"
    )
    log.add_prompt("Round the totals").add_edit(repo / "shop/cart.py")
    log.add_command(
        "git commit -am 'Round totals'",
        f"[main {run_git(repo, 'rev-parse', '--short', 'HEAD')}] Round totals",
    )
    log.add_answer("Rounded.")
    share_and_push()
    team.switch_home("home")

    for path in ("shop/cart.py", "shop"):
        explanation = Repository().why(path, team=True)
        [edit] = explanation.sessions
        assert (edit.machine, edit.asked, edit.said, edit.reopen) == (
            "bob",
            "Round the totals",
            "Rounded.",
            None,
        )
        assert explanation.commits[0].session_id == "s1@bob"
    assert "[claude s1@bob#0" in run_cli("why", "--team", "shop/cart.py").stdout
    assert "s1@bob#0" in call_tool(repo, "why", path="shop/cart.py", team=True)
    assert Repository().why("shop/cart.py").sessions == []


def test_mcp_team_reads_are_scoped_to_repository(team, repo, tmp_path):
    bob = team.switch_home("bob")
    ClaudeLog(bob, repo, "ours").add_turn("kafka retention", "Seven days.")
    ClaudeLog(bob, create_repo(tmp_path / "other", "https://gitlab.com/acme/shop"), "namesake").add_turn(
        "kafka retention"
    )
    share_and_push("acme/shop")
    team.switch_home("home")
    [other_hit] = Archive(team=True).steer(session_id="namesake")

    for query in ("kafka", ""):
        assert parse_session_ids(call_tool(repo, "search_history", query=query, team=True)) == ["ours@bob"]
    assert parse_session_ids(call_tool(repo, "search_history", query="kafka")) == []
    assert "Seven days." in call_tool(repo, "read_history", ref="ours@bob#1")
    for reference in ("namesake@bob", other_hit.path):
        with pytest.raises(BackstoryError, match="This repository's history holds no"):
            call_tool(repo, "read_history", ref=reference)


def test_search_round_trips_are_independent_of_query_and_limit(team, relay, home, repo):
    words = "socket timeout while reading upstream response header gateway retry budget"
    for number in range(15):
        ClaudeLog(home, repo, f"s{number}").add_turn(words)
    share_and_push()
    request_counts = []
    for query, limit in (("socket timeout", 1), (words, 15), ("sokcet timeout", 15)):
        relay.requests.clear()
        assert len(Archive(team=True).search(query, limit=limit)) == limit
        request_counts.append(len(relay.requests))
    assert request_counts[0] == request_counts[1] <= 8
    assert request_counts[2] <= 10


def test_longest_queries_fit_cluster_limits(bob):
    path = "/".join(f"step{number}" for number in range(40))
    for query in (
        " ".join(f"{path}/fileName{n}.py:{n} details" for n in range(99)),
        "a.b" * 30_000 + " details",
    ):
        assert Archive(team=True).search(query)
