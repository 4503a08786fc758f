"""From a line, a symbol or a commit to the session that wrote it."""

import pytest

from backstory import BackstoryError, Repository
from tests.app.support import REFUSAL, add_replacement, add_write, create_recent_log, get_hook_context
from tests.support import commit_all, make_fake_token, run_cli, run_git, write_files

SOURCE = """\
def round_refund(amount):
    return quantize(amount, rounding=ROUND_HALF_UP, places=2)


def list_refunds(order):
    return sorted(order.refunds, key=refund_date)
"""
REQUEST = "Make round_refund use ROUND_HALF_UP, because the bank does"


@pytest.fixture
def shop(repo, home):
    """`first` wrote the file, `second` rewrote line 2, and the user committed both by hand."""
    path = repo / "refunds.py"
    first = create_recent_log(home, repo, "first", minutes_ago=30).add_prompt("Write the refund helpers")
    add_write(first, path, SOURCE.replace("HALF_UP", "DOWN")).add_answer("Written.")
    second = create_recent_log(home, repo, "second").add_turn(REQUEST, "Shall I?").add_prompt("yes, proceed")
    second.add_tool_call("Bash", {"command": "pip install money"}, REFUSAL + "No new dependency", failed=True)
    line = SOURCE.split("\n")[1]
    add_replacement(second, path, line.replace("HALF_UP", "DOWN"), line)
    second.add_answer("Tests pass.\n\nROUND_HALF_UP is what the bank's statements use for halves.")
    write_files(repo, {"refunds.py": SOURCE})
    commit_all(repo, "Add refunds")
    return Repository(repo)


def get_session_ids(shop, target):
    return [edit.session_id for edit in shop.why(target).sessions]


def test_why_line_gives_request_correction_explanation_and_evidence(shop):
    run_cli("decide", "Refunds are exact", "--file", "refunds.py")

    result = shop.why("refunds.py:2")

    [edit] = result.sessions
    assert (edit.session_id, edit.position, edit.asked) == ("second", 0, REQUEST)
    assert edit.corrections == ["No new dependency"]
    assert edit.said.startswith("ROUND_HALF_UP is what")
    assert [commit.subject for commit in result.commits] == ["Add refunds"]
    text = run_cli("why", "refunds.py:2").stdout
    assert "its edit wrote this text" in text
    assert "Refunds are exact" in text


def test_why_accepts_line_ranges_and_symbols(shop):
    assert get_session_ids(shop, "refunds.py:1-6") == ["first", "second"]
    assert get_session_ids(shop, "list_refunds") == ["first"]
    assert shop.why("refunds.py:round_refund").lines == (1, 2)
    assert "has 6 lines" in shop.why("refunds.py:99").caveats[0]
    with pytest.raises(BackstoryError, match="3-1 is invalid"):
        shop.why("refunds.py:3-1")
    write_files(shop.root, {"old.py": "class Old:\n    def list_refunds(self):\n        pass\n"})
    assert shop.why("Old.list_refunds").lines == (2, 3)
    with pytest.raises(BackstoryError, match=r"old.py:2-3, refunds.py:5-6"):
        shop.why("list_refunds")


def test_why_commit_and_range_list_only_sessions_that_wrote_them(shop):
    commit_id = run_git(shop.root, "rev-parse", "--short", "HEAD")
    write_files(shop.root, {"refunds.py": SOURCE + "MAX_REFUND_DAYS = 30\n"})
    commit_all(shop.root, "Written by hand")

    assert get_session_ids(shop, commit_id) == ["first", "second"]
    assert get_session_ids(shop, "HEAD") == get_session_ids(shop, "refunds.py:7") == []
    assert [commit.written_by for commit in shop.why("HEAD~2..main").commits] == [[], ["first", "second"]]
    with pytest.raises(BackstoryError, match="no symbol or commit"):
        shop.why("0123456789")


def test_why_line_survives_formatter_rename_and_squash(shop):
    formatted = SOURCE.replace(
        "(amount, rounding=ROUND_HALF_UP, places=2)", "(\n\tamount, rounding = ROUND_HALF_UP, places = 2,\n)"
    )
    write_files(shop.root, {"refunds.py": formatted})
    commit_all(shop.root, "Format")
    run_git(shop.root, "mv", "refunds.py", "退款 v2.py")
    commit_all(shop.root, "Rename")
    assert get_session_ids(shop, "退款 v2.py:3") == ["second"]

    run_git(shop.root, "mv", "退款 v2.py", "refunds.py")
    run_git(shop.root, "reset", "--soft", "HEAD~3")
    assert get_session_ids(shop, "refunds.py:3") == ["second"]  # not committed
    commit_all(shop.root, "Squashed")
    assert get_session_ids(shop, "HEAD")[0] == "first"


def test_why_line_matches_partial_line_edit_and_shell_edit(shop, home):
    log = create_recent_log(home, shop.root, "third", minutes_ago=1).add_prompt("Sort by the booking date")
    add_replacement(log, shop.root / "refunds.py", "refund_date", "booking_date")
    log = create_recent_log(home, shop.root, "fourth", minutes_ago=1).add_prompt("Keep three places")
    log.add_command("sed -i s/places=2/places=3/ refunds.py")
    write_files(shop.root, {"refunds.py": SOURCE.replace("refund_date", "booking_date").replace("=2", "=3")})
    commit_all(shop.root)

    assert get_session_ids(shop, "refunds.py:6") == ["third"]
    assert get_session_ids(shop, "refunds.py:2") == ["fourth"]


def test_why_is_unknown_at_shallow_boundary(shop, home):
    clone = home / "shallow"
    run_git(home, "clone", "-q", "--depth", "1", shop.root.as_uri(), clone)
    run_git(clone, "remote", "set-url", "origin", "git@github.com:acme/shop.git")

    for target in ("refunds.py:2", "HEAD"):
        result = Repository(clone).why(target)
        assert (result.sessions, "shallow" in result.caveats[0]) == ([], True)
    assert Repository(clone).why("refunds.py").commits == []
    assert {run.commit for run in Repository(clone).blame("refunds.py").runs} == {None}


def test_why_never_fetches_in_partial_clone(shop, home):
    run_git(shop.root, "mv", "refunds.py", "credit.py")
    write_files(shop.root, {"credit.py": SOURCE + "# renamed\n"})
    commit_all(shop.root, "Rename")
    run_git(shop.root, "config", "uploadpack.allowFilter", "true")
    clone = home / "partial"
    run_git(home, "clone", "-q", "--filter=blob:none", shop.root.as_uri(), clone)
    packs = set((clone / ".git/objects/pack").iterdir())

    results = [Repository(clone).why(target) for target in ("credit.py", "credit.py:2", "HEAD")]

    assert [commit.subject for commit in results[0].commits] == ["Rename"]
    assert all(result.caveats for result in results)
    assert set((clone / ".git/objects/pack").iterdir()) == packs


def test_blame_groups_lines_by_commit_and_request(shop):
    write_files(shop.root, {"refunds.py": f"{SOURCE}TOKEN = '{make_fake_token()}'\n", ".env": "A=1\n"})

    runs = shop.blame("refunds.py").runs

    assert [(run.start, run.end, run.session and run.session.session_id) for run in runs] == [
        (1, 1, "first"),
        (2, 3, "second"),
        (4, 6, "first"),
        (7, 7, None),
    ]
    assert runs[-1].is_uncommitted
    assert make_fake_token() not in repr(runs)
    with pytest.raises(BackstoryError, match="secrets"):
        shop.blame(".env")


def test_edit_hook_sends_other_session_reason_once(shop):
    def call_edit_hook(line_index, session_id="live"):
        tool_input = {"file_path": "refunds.py", "old_string": SOURCE.split("\n")[line_index]}
        return get_hook_context("claude", "before-edit", session_id=session_id, tool_input=tool_input)

    run_cli("sync")
    note = call_edit_hook(1)

    assert f'"{REQUEST}" [ref=second#0' in note
    assert len(note.encode()) // 3 <= 150
    assert call_edit_hook(1) == ""
    assert call_edit_hook(1, session_id="second") == ""
    assert call_edit_hook(5) == ""  # its request does not mention this line
