from datetime import date, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Archive, BackstoryError
from backstory.archive.search.date_parser import find_date_expression
from tests.histories import ClaudeLog, search_session_ids, write_long_session
from tests.support import create_repo, run_cli

ERROR = """File "/srv/app/shop/cart.py", line 9, in total\nKeyError: 'sku' (row #4) [fatal] {retry: no}"""


@pytest.fixture
def history(home, repo):
    ClaudeLog(home, repo, "camel").add_turn("Rename refreshToken in the JavaScript client")
    ClaudeLog(home, repo, "snake").add_turn("Where do we keep refresh_token?")
    ClaudeLog(home, repo, "apart").add_turn("A token of thanks", "Shall I refresh the page?")
    ClaudeLog(home, repo, "error").add_prompt("Run it").add_command("python app.py", ERROR, exit=1).add_edit(
        repo / "shop/cart.py"
    )
    ClaudeLog(home, repo, "chinese").add_turn("修复数据库connPool的连接问题", "已经修复。")
    ClaudeLog(home, repo, "japanese").add_turn("ログインできない問題を直して")
    ClaudeLog(home, repo, "accents").add_turn("Zażółć: the Café's migrations", "Привет, studies are running")


@pytest.mark.parametrize(
    ("query", "sessions", "expected_highlights"),
    [
        ("refreshToken", {"camel", "snake"}, None),
        ('"refresh token"', {"camel", "snake"}, None),
        ('"token refresh"', set(), None),
        ("«token refresh»", set(), None),
        ("„token refresh“", set(), None),
        ("javascript", {"camel"}, ["JavaScript"]),
        ("/home/me/shop/cart.py:12", {"error"}, None),
        ("数据", {"chinese"}, ["数据"]),
        ("库", {"chinese"}, ["库"]),
        ("connPool", {"chinese"}, ["connPool"]),
        ("ログイン", {"japanese"}, ["ログイン"]),
        ("cafe migration", {"accents"}, ["Café", "migrations"]),
        ("ПРИВЕТ", {"accents"}, ["Привет"]),
        ("study", {"accents"}, ["studies"]),
        ("kept", {"snake"}, ["keep"]),
        ("migartions", {"accents"}, ["migrations"]),
        ("unheardof", set(), None),
        ("no_such_token", set(), None),
    ],
)
def test_search_matches_and_highlights_spelling_variants(history, query, sessions, expected_highlights):
    hits = Archive().search(query)
    assert {hit.session_id for hit in hits} == sessions
    if expected_highlights:
        assert [hits[0].snippet[start:end] for start, end in hits[0].highlights] == expected_highlights


def test_search_completes_last_word_with_prefix_match(history):
    assert search_session_ids("migr") == []
    assert search_session_ids("migr", prefix_match=True) == ["accents"]
    assert search_session_ids("refresh_to", prefix_match=True)[0] == "snake"


def test_search_ranks_best_match_first(history):
    assert set(search_session_ids("refresh_token")[:2]) == {"camel", "snake"}
    assert (
        search_session_ids(ERROR)[0]
        == search_session_ids(ERROR.replace("/srv/app", "/elsewhere"))[0]
        == "error"
    )
    assert search_session_ids("Where did we say that the refresh token is stored?")[0] == "snake"


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from(
            [*'"\\:()[]*^~-+/\0\udc80 \n', "AND", "token", "数", "31 February", "in 2099", "last week"]
        )
        | st.text()
    ).map("".join)
)
def test_search_accepts_any_query_text(history, query):
    for hit in Archive().search(query):
        assert 0 <= hit.score <= 100
        assert all(0 <= start < end <= len(hit.snippet) for start, end in hit.highlights)


def test_search_rejects_query_above_maximum_length(history):
    assert "over 100,000 characters" in run_cli("search", "word " * 30_000, exit_code=2).stderr


@pytest.mark.slow
def test_search_ranks_rare_term_above_common_terms(home, repo):
    filler = ClaudeLog(home, repo, "filler")
    for _ in range(1000):
        filler.add_turn("Carry on", "Nothing new to tell here. " * 35)
    for number in range(60):
        ClaudeLog(home, repo, f"common{number}").add_turn("Socket error", "Words. " * 120)
    ClaudeLog(home, repo, "named").add_turn("Try zorblax", "Words. " * 120)

    assert search_session_ids("that socket error with zorblax")[0] == "named"


def test_search_returns_short_sessions_when_one_session_has_many_matches(home, repo):
    large_session = ClaudeLog(home, repo, "giant")
    for number in range(200):
        large_session.add_turn(
            f"the {'cache' if number % 2 else 'eviction'} again", "Nothing new to tell here. " * 25
        )
    ClaudeLog(home, repo, "focused").add_turn("The cache is slow", "Words. " * 90).add_turn(
        "Check eviction", "Words. " * 90
    )
    for number in range(3):
        ClaudeLog(home, repo, f"other{number}").add_turn("a cache", "Quite unrelated talk. " * 90)

    sessions = search_session_ids("cache eviction")

    assert sorted(sessions) == ["focused", "giant", "other0", "other1", "other2"]
    assert len(Archive().search("cache", session_id="giant", per_session=3)) == 3


def test_search_boosts_adjacent_terms_and_named_dates(home, repo):
    ClaudeLog(home, repo, "far").add_turn("socket one two three four five six seven timeout")
    ClaudeLog(home, repo, "near").add_turn("one two three four five six seven socket timeout")
    last_week = (datetime.now() - timedelta(days=7)).isoformat()
    for name, start in [("march", "2025-03-10T10:00"), ("june", "2025-06-10T10:00"), ("recent", last_week)]:
        ClaudeLog(home, repo, name, start).add_turn("upgrade postgres")

    assert search_session_ids("socket timeout") == ["near", "far"]
    assert search_session_ids("postgres upgrade in March")[0] == "march"
    assert search_session_ids("postgres on June 10, 2025")[0] == "june"
    assert search_session_ids("what did we do last week?") == ["recent"]


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("yesterday", "2027-01-05", "2027-01-05"),
        ("last week", "2026-12-28", "2027-01-03"),
        ("last month", "2026-12-01", "2026-12-31"),
        ("in the past 3 days", "2027-01-03", "2027-01-06"),
        ("two weeks ago", "2026-12-20", "2026-12-26"),
        ("on Friday", "2027-01-01", "2027-01-01"),
        ("in March", "2026-03-01", "2026-03-31"),
        ("Feb 2024", "2024-02-01", "2024-02-29"),
        ("on 7 may when deploying", "2026-05-07", "2026-05-07"),
        ("the 7th of May, 2026", "2026-05-07", "2026-05-07"),
        ("2026-05-07", "2026-05-07", "2026-05-07"),
    ],
)
def test_find_date_expression_resolves_range(text, first, last):
    period = find_date_expression(f"what broke {text}?", date(2027, 1, 6))
    assert [str(date.fromtimestamp(timestamp)) for timestamp in period.ranges[0]] == [first, last]


@pytest.mark.parametrize(
    "text",
    [
        "it may march on",
        "port 2080",
        "the last commit",
        "30 February",
        "port 22 may be closed",
        "logging in may fail",
        "in 2048 bytes",
    ],
)
def test_find_date_expression_ignores_non_dates(text):
    assert find_date_expression(text) is None


def test_search_excludes_current_turn_of_caller(home, repo, monkeypatch):
    ClaudeLog(home, repo, "old").add_turn("kafka retention")
    ClaudeLog(home, repo, "live").add_turn("warm up", "Ready. " * 99).add_prompt(
        "what about kafka retention?"
    )
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "live")

    assert [item["session_id"] for item in run_cli("search", "kafka retention", "--json").json["items"]] == [
        "old"
    ]


@pytest.mark.parametrize(
    ("flags", "sessions"),
    [
        (["-p", "ACME/shop"], ["a"]),
        (["-p", "acme/"], ["a", "b"]),
        (["-p", "api", "-p", "/shop"], ["a", "b"]),
        (["-p", "sho"], []),
        (["--agent", "codex"], []),
        (["--kind", "plan"], ["b"]),
        (["-d", "2026-01-05"], ["a"]),
        (["-d", "2026-01-06.."], ["b"]),
        (["--until", "2026-01-05"], ["a"]),
        (["-H", "1"], []),
        (["--file", "cart.py"], ["a"]),
        (["--file", "ART.p"], ["a"]),
        (["--file", "shop"], ["a"]),
        (["--file", "c.rt"], []),
        (["--branch", "mai"], ["a", "b"]),
        (["--branch", "other"], []),
        (["--session", "b"], ["b"]),
    ],
)
def test_filters_select_same_sessions_in_all_commands(home, repo, tmp_path, flags, sessions):
    ClaudeLog(home, repo, "a", "2026-01-05T23:00").add_prompt("hello").add_edit(repo / "shop/cart.py")
    api = create_repo(tmp_path / "api", "https://gitlab.com/acme/web/api")
    ClaudeLog(home, api, "b", "2026-02-01T10:00").add_turn("Goal: hello\n- [ ] say it")

    for command in (["search", "hello"], ["steer"], ["sessions", "list"]):
        assert (
            sorted(item["session_id"] for item in run_cli(*command, *flags, "--json").json["items"])
            == sessions
        )


def test_frame_kind_filter_selects_speaker(home, repo):
    ClaudeLog(home, repo, "asked").add_turn("zebra", "fine")
    ClaudeLog(home, repo, "answered").add_turn("fine", "zebra")
    assert search_session_ids("zebra", frame_kind="user_msg") == ["asked"]
    assert search_session_ids("zebra", frame_kind="agent_reply") == ["answered"]


def test_invalid_filter_error_names_value(history):
    assert "'soon' is not a date" in run_cli("search", "x", "--since", "soon", exit_code=2).stderr
    assert "no kind 'poems'" in run_cli("steer", "--kind", "poems", exit_code=2).stderr


def test_unusual_arguments_do_not_trigger_rebuild(history, home):
    run_cli("sync")
    pointer = home / ".aicx/steer_db/backstory/current"
    generation = pointer.read_text()

    run_cli("search", "token", "--session", "\udcff", "--file", "\udcff")
    run_cli("sessions", "show", "\udcff", exit_code=2)
    run_cli("read", "a\udcff", exit_code=2)
    for command in (["search", "token"], ["steer"], ["sessions", "list"]):
        assert run_cli(*command, "--limit", 10**11, "--json").json["items"]

    assert pointer.read_text() == generation


def test_hit_references_message_chunk_and_resume_command(home, repo):
    write_long_session(home, repo)
    archive = Archive()
    [hit] = archive.search("longx33")

    assert (
        archive.transcript("lo", start=hit.position, limit=1).messages[0].text == "Look into longx33 please"
    )
    assert archive.transcript("long", start=-1).messages[0].text.startswith("Step 39")
    chunk = archive.read(hit.path)
    assert "longx33" in chunk.content
    assert archive.read(chunk.relative_path) == archive.read(chunk.relative_path.split("/")[-1]) == chunk
    assert "claude --resume long" in run_cli("search", "longx33").stdout
    assert hit.path in run_cli("refs", "-H", "0", "--emit", "paths").stdout.splitlines()


def test_read_rejects_files_that_are_not_chunks(history, home):
    (home / "notes.md").write_text("private")
    for reference in (home / "notes.md", "../notes.md", "index.json"):
        assert "No chunk is named" in run_cli("read", reference, exit_code=2).stderr


def test_search_output_strips_terminal_escapes(home, repo):
    ClaudeLog(home, repo).add_turn("\x1b[31mred\x1b[0m \x1b]0;title\x07alert\x00\x9b")
    assert "user: red alert\n" in run_cli("search", "alert").stdout


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize(
    "rule", ["store/acme/", "/store/*/shop/", "**/shop/", "*_{s1,s2}-*.m[a-d]", "\ufeff*\r\n!non-*"]
)
def test_reads_exclude_ignored_chunks(home, repo, rule, sync):
    ClaudeLog(home, repo).add_turn("hello")
    ClaudeLog(home, home, "open").add_turn("hello")
    path = Archive().search("hello", session_id="s1")[0].path
    (home / ".aicx/.aicxignore").write_text(f"{rule}\n\n# a comment\n", encoding="utf-8")
    archive = Archive(sync=sync)

    for results in (archive.search("hello"), archive.steer(), archive.sessions()):
        assert [result.session_id for result in results] == ["open"]
    with pytest.raises(BackstoryError, match="No chunk"):
        archive.read(path)
    with pytest.raises(BackstoryError, match="No session"):
        archive.transcript("s1")

    (home / ".aicx/.aicxignore").unlink()
    assert sorted(search_session_ids("hello")) == ["open", "s1"]


def test_search_fails_on_invalid_ignore_pattern(history, home):
    run_cli("sync")
    (home / ".aicx/.aicxignore").write_text("ok/\nstore/{a,b\n")
    assert "line 2" in run_cli("search", "token", exit_code=2).stderr


def test_automated_sessions_are_hidden_by_default(home, repo):
    ClaudeLog(home, repo, "person").add_turn("ledger")
    log = ClaudeLog(home, repo, "observer").add_turn("ledger")
    log.path.write_bytes(
        log.path.read_bytes().replace(b'{"parentUuid"', b'{"entrypoint": "sdk-ts", "parentUuid"')
    )

    for command in (["search", "ledger"], ["steer"], ["sessions", "list"]):
        for flags, expected in (
            ([], ["person"]),
            (["--automated"], ["observer", "person"]),
            (["--session", "observer"], ["observer"]),
        ):
            items = run_cli(*command, *flags, "--json").json["items"]
            assert sorted(item["session_id"] for item in items) == expected


def test_repeated_search_reflects_appended_and_forgotten_text(home, repo):
    log, archive = ClaudeLog(home, repo, "live").add_turn("Why is the kettle slow?", "Limescale."), Archive()

    def search_texts() -> set[str]:
        return {hit.text for hit in archive.search("kettle", per_session=5)}

    assert search_texts() == {"Why is the kettle slow?"}
    log.add_turn("Descale the kettle", "Done.")
    assert search_texts() == {"Why is the kettle slow?", "Descale the kettle"}
    run_cli("forget", "--match", "Why is the kettle slow", "--yes")
    assert search_texts() == {"Descale the kettle"}
