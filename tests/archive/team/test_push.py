import json
import shutil
import subprocess
import threading
from base64 import b64decode
from itertools import count

import pytest

from backstory import Archive
from tests.archive.team.servers import find_free_ports
from tests.archive.team.support import count_sent, share_and_push
from tests.histories import ClaudeLog, write_long_session
from tests.support import BACKSTORY, copy_sample, create_repo, make_fake_token, run_cli

pytestmark = pytest.mark.slow

OVERLOAD_ERROR = {"type": "rejected_execution_exception", "reason": "the queue is full"}


def run_push(code=0):
    return run_cli("team", "push", "--json", exit_code=code).json


def count_local_passages():
    return Archive().query_local(lambda view: view.engine.count_matches(None, view.scope))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("backstory.archive.team.bulk.MAX_BATCH_BYTES", 10_000)


def test_push_sends_nothing_until_project_is_shared(team, home, repo, tmp_path):
    ClaudeLog(home, repo, "open").add_turn("Tidy the cart")
    ClaudeLog(home, create_repo(tmp_path / "other", "https://gitlab.com/acme/shop"), "namesake").add_turn(
        "Hush"
    )
    ClaudeLog(home, home, "diary").add_turn("Hush")

    preview = run_cli("team", "share").stdout
    assert "github.com/acme/shop: 1 session, 1 chunk" in preview
    assert "Tidy the cart" in preview
    assert "No project is shared" in run_cli("team", "push").stderr
    run_cli("team", "share", "--yes")
    [planned] = run_cli("team", "push", "--dry-run", "--json").json["sent"]
    assert "Tidy the cart" in Archive().read(*planned["paths"]).content
    assert not team.list_documents()

    run_push()
    assert team.count_chunks() == {"open": 1}


def test_push_skips_later_repository_with_same_name(team, home, tmp_path):
    ClaudeLog(home, create_repo(tmp_path / "one/api"), "first").add_turn("hello")
    share_and_push("api")
    ClaudeLog(home, create_repo(tmp_path / "two/api"), "second").add_turn("hello")
    run_push()
    assert team.count_chunks() == {"first": 1}


def test_push_sends_only_changed_chunks(team, relay, home, repo):
    log = write_long_session(home, repo)
    chunks = count_sent(share_and_push())
    assert chunks > 2
    relay.requests.clear()

    assert (count_sent(second_push := run_push()), second_push["unchanged"], relay.get_requests("_bulk")) == (
        0,
        chunks,
        [],
    )
    log.add_turn("One more thing")
    assert run_cli("team", "status", "--json").json["to_send"] == count_sent(run_push()) == 1
    assert len(team.list_documents()) == count_local_passages()


def test_push_reports_progress_per_chunk(team, home, repo):
    from backstory.archive.team.push import push_chunks

    write_long_session(home, repo)
    run_cli("team", "share", "--yes")
    steps = []
    [share] = push_chunks(home / ".aicx", progress=lambda *step: steps.append(step)).sent
    assert steps[-share.chunks :] == [("Pushing", done, share.chunks) for done in range(share.chunks)]


def test_push_restores_lost_documents(team, home, repo):
    write_long_session(home, repo)
    share_and_push()
    before = {document["id"] for document in team.list_documents()}
    team.node.request("DELETE", f"/{team.index}/_doc/{max(before)}")

    assert count_sent(run_push()) == 1
    assert {document["id"] for document in team.list_documents()} == before


def test_push_omits_secrets_rewound_turns_and_local_paths(team, relay, home, repo):
    log = ClaudeLog(home, repo).add_turn(f"Use {make_fake_token()}")
    kept = log.last_key
    log.add_turn("regretted")
    log.last_key = kept
    log.add_turn("Better words")
    Archive().sync()
    [chunk_path] = (home / ".aicx/store").rglob("*.md")
    chunk_path.with_name("2026_1102_claude_theirs_001.md").write_text(
        f"[09:00:00] user: key {make_fake_token(1)} unredacted\n"
    )

    share_and_push("acme/shop")

    sent_text = b"".join(request.body for request in relay.requests).decode()
    sent_text += "".join(b64decode(item.get("outline", "")).decode() for item in team.list_documents())
    assert "Better words" in sent_text
    assert "unredacted" in sent_text
    for private in (make_fake_token()[4:], make_fake_token(1)[4:], "regret", str(home)):
        assert private.lower() not in sent_text.lower()


def test_push_sends_aicx_chunks(team, home):
    copy_sample("aicx/v0.11", home)
    share_and_push(*(item.project for item in Archive().sessions(limit=None)))
    chunk_path, cluster_hits = (Archive(team=item).steer(limit=None) for item in (False, True))
    assert sorted(hit.snippet for hit in cluster_hits) == sorted(hit.snippet for hit in chunk_path) != []
    assert all(Archive(team=True).read(hit.path).content for hit in cluster_hits[:5])


def test_push_skips_and_deletes_ignored_chunks(team, home, repo):
    for name in ("early", "late", "open"):
        ClaudeLog(home, repo, name).add_turn("hello")
    (home / ".aicx/.aicxignore").write_text("*_early-*\n")
    share_and_push()
    assert set(team.count_chunks()) == {"late", "open"}

    (home / ".aicx/.aicxignore").write_text("*_early-*\n*_late-*\n")
    assert run_push()["deleted"] == 1
    assert set(team.count_chunks()) == {"open"}


def test_forget_deletes_from_cluster_without_sending(team, home, repo):
    write_long_session(home, repo)
    ClaudeLog(home, repo, "gone").add_turn("nightjar")
    share_and_push()
    ClaudeLog(home, repo, "unpushed").add_turn("hello")

    assert "Deleted 1 chunk from the team's" in run_cli("forget", "--session", "gone", "--yes").stdout
    assert not team.contains("nightjar")
    run_cli("forget", "--match", "longx33", "--yes")
    assert not team.contains("longx33")
    assert set(team.count_chunks()) == {"long"}

    run_push()
    assert (team.contains("longx32"), team.contains("longx33")) == (True, False)


def test_push_completes_offline_forget(team, home, repo):
    write_long_session(home, repo)
    share_and_push()
    team.set_urls(f"http://127.0.0.1:{find_free_ports(1)[0]}")

    assert (
        "The next `backstory team push` deletes it"
        in run_cli("forget", "--match", "is finished", "--yes").stdout
    )
    assert team.contains("is finished")
    team.set_urls(team.node.url)
    run_push()

    assert not team.contains("is finished")
    assert len(team.list_documents()) == count_local_passages()  # fewer than before, in the same chunks


def test_unshare_and_disconnect_delete_only_own_chunks(team, home, repo, tmp_path):
    ClaudeLog(team.switch_home("bob"), repo, "bobs").add_turn("hello")
    share_and_push()
    ClaudeLog(team.switch_home("home"), repo, "shop").add_turn("hello")
    ClaudeLog(home, create_repo(tmp_path / "api"), "api").add_turn("hello")
    share_and_push("shop", "api")

    assert "Deleted 1 chunk" in run_cli("team", "unshare", "api").stdout
    assert set(team.count_chunks()) == {"bobs", "shop"}
    assert run_cli("team", "disconnect", "--delete", "--json").json["deleted"] == 1
    assert set(team.count_chunks()) == {"bobs"}
    team.connect("ada")
    assert run_cli("team", "status", "--json").json["shared"] == []


def test_push_keeps_chunks_of_machine_with_same_name(team, home, repo):
    ClaudeLog(home, repo, "first").add_turn("hello")
    share_and_push()
    ClaudeLog(team.switch_home("clone", machine="ada"), repo, "second").add_turn("hello")
    assert share_and_push()["deleted"] == 0
    assert set(team.count_chunks()) == {"first", "second"}


def test_push_keeps_one_copy_after_machine_rename(team, home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    share_and_push()
    team.connect("lovelace")
    run_push()
    assert [document["machine"] for document in team.list_documents()] == [
        "lovelace"
    ] * count_local_passages()


def test_push_deletes_nothing_after_local_index_loss(team, home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    share_and_push()
    shutil.rmtree(home / ".aicx/steer_db")
    shutil.rmtree(home / ".claude")
    assert (run_push()["unchanged"], team.count_chunks()) == (1, {"s1": 1})


@pytest.mark.parametrize("next_command", ["push", "forget"])
def test_push_and_forget_recover_from_killed_push(team, relay, home, repo, next_command):
    write_long_session(home, repo)
    run_cli("team", "share", "--yes")
    interrupted = threading.Event()

    def forward_partial_and_kill(request):
        request.forward(b"".join(request.body.splitlines(keepends=True)[2:-20]))
        process.kill()
        interrupted.set()

    relay.faults["_bulk"] = forward_partial_and_kill
    with subprocess.Popen([*BACKSTORY, "team", "push"]) as process:
        assert interrupted.wait(60)
    relay.faults.clear()
    assert 0 < len(team.list_documents()) < count_local_passages()
    assert Archive(team=True).search("details")

    if next_command == "forget":
        run_cli("forget", "--session", "long", "--yes")
        assert not team.list_documents()
    else:
        report = run_push()
        assert (count_sent(report) > 0, report["unchanged"] > 0) == (True, True)
        assert len(team.list_documents()) == count_local_passages()


@pytest.mark.parametrize(
    "fault", [(429, {"error": OVERLOAD_ERROR}), (503, {}), None], ids=["429", "503", "dropped"]
)
def test_push_retries_transient_failures(team, relay, home, repo, small_batches, fault):
    write_long_session(home, repo)
    request_numbers = count()
    relay.faults["_bulk"] = lambda request: (
        fault if next(request_numbers) in (1, 2, 3, 6) else request.forward()
    )
    share_and_push()
    assert len(team.list_documents()) == count_local_passages()


def test_push_retries_only_rejected_items(team, relay, home, repo):
    write_long_session(home, repo)

    def accept_forty_items(request):
        lines = request.body.splitlines(keepends=True)
        _, response = request.forward(b"".join(lines[:80]))
        response["items"] += [{"index": {"status": 429, "error": OVERLOAD_ERROR}} for _ in lines[80::2]]
        return 200, response

    relay.faults["_bulk"] = accept_forty_items
    share_and_push()
    total = count_local_passages()
    assert [request.body.count(b"\n") // 2 for request in relay.get_requests("_bulk")] == list(
        range(total, 0, -40)
    )
    assert len(team.list_documents()) == total


def test_push_backs_off_and_reports_persistent_overload(team, relay, home, repo, monkeypatch):
    ClaudeLog(home, repo).add_turn("hello")
    run_cli("team", "share", "--yes")
    monkeypatch.setattr("backstory.archive.team.client.time.sleep", (delays := []).append)
    relay.faults["_bulk"] = lambda _: (429, {"error": OVERLOAD_ERROR})

    assert (
        "429: rejected_execution_exception: the queue is full" in run_cli("team", "push", exit_code=2).stderr
    )
    assert delays[0] < delays[3] < delays[6]


def test_push_reports_rejected_chunk_and_sends_others(team, relay, home, repo):
    for name in ("good", "bad"):
        ClaudeLog(home, repo, name).add_turn("hello")
    run_cli("team", "share", "--yes")

    def corrupt_document(request):
        lines = [json.loads(line) for line in request.body.splitlines()]
        corrupted = [line | {"time": "soon"} if line.get("session_id") == "bad" else line for line in lines]
        return request.forward("".join(json.dumps(line) + "\n" for line in corrupted).encode())

    relay.faults["_bulk"] = corrupt_document
    [refused] = run_push(code=1)["refused"]
    assert ("_bad-" in refused["path"], "mapper_parsing" in refused["reason"]) == (True, True)
    assert team.count_chunks() == {"good": 1}

    relay.faults.clear()
    assert count_sent(run_push()) == 1


def test_push_splits_oversized_batch(team, relay, home, repo):
    write_long_session(home, repo)
    relay.faults["_bulk"] = lambda request: (413, {}) if len(request.body) > 50_000 else request.forward()
    share_and_push()
    assert len(relay.get_requests("_bulk")) > 2
    assert len(team.list_documents()) == count_local_passages()


def test_client_paginates_long_results(team, home, repo, monkeypatch):
    for name in ("push_plan._PAGE_SIZE", "engine._MESSAGE_PAGE_SIZE"):
        monkeypatch.setattr(f"backstory.archive.team.{name}", 2)
    write_long_session(home, repo)
    assert count_sent(share_and_push()) == run_push()["unchanged"] > 2
    texts = [[m.text for m in Archive(team=item).transcript("long").messages] for item in (True, False)]
    assert texts[0] == texts[1]
