import shutil
from datetime import timedelta

import pytest

from backstory import Archive
from backstory.archive.model.repository_identity import identify_directory
from tests.histories import ClaudeLog, read_stored_files, search_session_ids
from tests.support import copy_sample, create_repo, make_fake_token, run_cli, run_git


def get_session_projects():
    return {session.session_id: session.project for session in Archive().sessions()}


@pytest.mark.parametrize(
    ("remote", "project", "repository"),
    [
        ("https://github.com/Acme/Shop.git", "Acme/Shop", "github.com/acme/shop"),
        ("git@github.com:acme/shop", "acme/shop", "github.com/acme/shop"),
        ("ssh://git@ssh.github.com:443/acme/shop.git/", "acme/shop", "github.com/acme/shop"),
        (
            f"https://me:{make_fake_token()}@git.example:8443/acme/shop.git",
            "acme/shop",
            "git.example/acme/shop",
        ),
        ("https://gitlab.com/acme/web/shop.git", "acme-web/shop", "gitlab.com/acme/web/shop"),
        ("https://me@dev.azure.com/acme/web/_git/shop", "acme-web/shop", "dev.azure.com/acme/web/shop"),
        ("git@ssh.dev.azure.com:v3/acme/web/shop", "acme-web/shop", "dev.azure.com/acme/web/shop"),
        ("server:shop.git", "server/shop", "server/shop"),
        ("https://evil.example/../..", "unknown/unknown", "evil.example/../.."),
        ("hg::https://me:hunter2@hg.example/acme/shop", "acme/shop", "hg.example/acme/shop"),
        ("https://me:12/hunter2@git.example/acme/shop", "acme/shop", "git.example/acme/shop"),
        ("https://git.example:8443/@acme/shop?token=hunter2", "acme/shop", "git.example/@acme/shop"),
        ("ssh://git@[2001:db8::1]:22/acme/shop.git", "acme/shop", "[2001:db8::1]/acme/shop"),
        ("https://dev.azure.com/acme/Web%20App/_git/x", "acme-Web-App/x", "dev.azure.com/acme/web app/x"),
    ],
    ids=range(14),
)
def test_identify_directory_parses_remote_url(tmp_path, remote, project, repository):
    assert identify_directory(create_repo(tmp_path / "checkout", remote) / "sub")[:2] == (project, repository)


def test_worktrees_and_subdirectories_share_one_project(home, tmp_path):
    main = create_repo(tmp_path / "商店")
    run_git(main, "worktree", "add", "-q", tmp_path / "side")
    (main / "src").mkdir()
    ClaudeLog(home, main / "src", "sub").add_prompt("hello").add_edit("a.py")
    ClaudeLog(home, tmp_path / "side", "side").add_prompt("hello").add_edit(tmp_path / "side/src/a.py")

    assert get_session_projects() == {"sub": "local/商店", "side": "local/商店"}
    assert sorted(
        search_session_ids("hello", file="src/a.py", repository=identify_directory(main).repositories)
    ) == ["side", "sub"]


def test_repositories_with_same_name_have_separate_history(home, tmp_path):
    for client in ("one", "two"):
        ClaudeLog(home, create_repo(tmp_path / client / "api"), client).add_turn("hello")

    assert sorted(search_session_ids("hello", project="local/api")) == ["one", "two"]
    assert [
        item["session_id"]
        for item in run_cli("search", "hello", "--here", "--repo", tmp_path / "two/api", "-j").json["items"]
    ] == ["two"]


def test_history_follows_repository_that_gains_remote(home, tmp_path):
    repo = create_repo(tmp_path / "new")
    ClaudeLog(home, repo).add_turn("hello")
    Archive().sync()
    run_git(repo, "remote", "add", "origin", "git@github.com:acme/new.git")

    assert search_session_ids("hello", repository=identify_directory(repo).repositories) == ["s1"]


def test_deleted_directory_keeps_its_project(home, repo, monkeypatch):
    monkeypatch.chdir(home)
    log = ClaudeLog(home, repo).add_turn("hello")
    Archive().sync()
    shutil.rmtree(repo)
    shutil.rmtree(home / ".aicx/steer_db")
    log.add_turn("again")
    ClaudeLog(home, repo / "sub", "late").add_turn("hello")

    assert get_session_projects() == {"s1": "acme/shop", "late": "acme/shop"}


def test_moved_setting_reassigns_directory(home, repo):
    ClaudeLog(home, "/old/place/sub").add_prompt("hello").add_edit("/old/place/sub/a.py")
    assert get_session_projects() == {"s1": "non-repository-contexts"}

    (home / ".aicx/backstory.toml").write_text(f"[archive.moved]\n'/old/place' = '{repo}'\n")

    assert get_session_projects() == {"s1": "acme/shop"}
    assert Archive().sessions()[0].files_edited == ["sub/a.py"]
    assert len(list((home / ".aicx").rglob("*.md"))) == 1


def test_session_in_two_repositories_is_split_by_scope(home, repo, tmp_path):
    other = create_repo(tmp_path / "other", "git@github.com:client/other.git")
    log = (
        ClaudeLog(home, other)
        .add_prompt("confidential plans")
        .add_edit(other / "plans.md")
        .add_answer("Done.")
    )
    log.cwd = str(repo)
    log.add_turn("public work")
    scope = identify_directory(repo).repositories

    [session] = Archive().sessions(repository=scope)
    assert (session.title, session.files_edited) == ("public work", [])
    assert [message.text for message in Archive().transcript("s1", repository=scope).messages] == [
        "public work",
        "Done.",
    ]
    assert search_session_ids("confidential", repository=scope) == []
    assert Archive().search("public", repository=scope)[0].title == "public work"


def test_moved_setting_reassigns_sessions_without_logs(home, repo):
    log = ClaudeLog(home, home / "gone").add_prompt("zebra").add_edit(home / "gone/a.py")
    Archive().sync()
    log.path.unlink()
    (home / ".aicx/backstory.toml").write_text(f"[archive.moved]\n'{home / 'gone'}' = '{repo}'\n")

    [session] = Archive().sessions()

    assert (session.project, session.files_edited) == ("acme/shop", ["a.py"])
    assert {path.split("/2026")[0] for path in read_stored_files(home / ".aicx")} == {"store/acme/shop"}


def test_scratch_directory_belongs_to_previous_repository(home, repo, tmp_path):
    other, scratch = create_repo(home / "other", "git@github.com:b/other.git"), tmp_path / "scratch"
    log = ClaudeLog(home, scratch)
    for directory in (scratch, repo, scratch, other, scratch):
        log.cwd, log.clock = str(directory), log.clock + timedelta(days=1)
        log.add_turn(f"in {directory.name}")
        Archive().sync()
    Archive(tmp_path / "single_sync").sync()

    assert read_stored_files(home / ".aicx") == read_stored_files(tmp_path / "single_sync")
    Archive().rebuild()
    assert read_stored_files(home / ".aicx") == read_stored_files(tmp_path / "single_sync")


def test_rebuild_keeps_stored_chunks_when_remote_changes(home, repo):
    (repo / "src").mkdir()
    log = ClaudeLog(home, repo).add_turn("at the top")
    log.cwd = str(repo / "src")
    log.add_turn("further down")
    Archive().sync()
    before = read_stored_files(home / ".aicx")

    run_git(repo, "remote", "set-url", "origin", "git@github.com:client/other.git")
    Archive().rebuild()

    assert read_stored_files(home / ".aicx") == before


def test_nested_repository_has_own_identity_after_sync(home, repo):
    log = ClaudeLog(home, repo).add_turn("outer")
    Archive().sync()
    log.cwd = str(create_repo(repo / "vendor/lib", "git@github.com:b/lib.git"))
    log.add_turn("inner")

    assert [hit.project for hit in Archive().search("inner")] == ["b/lib"]


def test_edit_paths_through_symlink_are_repository_relative(home, repo):
    (home / "link").symlink_to(repo)
    ClaudeLog(home, home / "link").add_prompt("go").add_edit(home / "link/a.py").add_edit(repo / "b.py")

    assert Archive().sessions()[0].files_edited == ["a.py", "b.py"]


@pytest.mark.parametrize(
    "config",
    [
        '[remote "origin"]\r\n\turl = git@github.com:acme/shop.git # the main one\r\n',
        '[remote "origin"] url = "git@github.com:acme/shop.git"\n',
        '[remote "origin"]\n\tpushurl = git@a.example:b/c\n\turl = git@github.com:acme/shop.git\n',
    ],
    ids=range(3),
)
def test_identify_directory_parses_manually_edited_git_config(repo, config):
    (repo / ".git/config").write_bytes(config.encode())
    assert identify_directory(repo).repository == "github.com/acme/shop"


@pytest.mark.parametrize("target", ["loop", "\0"])
def test_invalid_gitdir_resolves_to_no_project(home, tmp_path, target):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / ".git").write_text(f"gitdir: {target}")
    ClaudeLog(home, tmp_path).add_turn("hello")

    assert get_session_projects() == {"s1": "non-repository-contexts"}


def test_edit_paths_in_deleted_claude_worktree_are_repository_relative(home, repo):
    deleted_worktree = repo / ".claude/worktrees/brave-otter"
    ClaudeLog(home, deleted_worktree).add_prompt("go").add_edit(deleted_worktree / "src/a.py")

    assert [(session.project, session.files_edited) for session in Archive().sessions()] == [
        ("acme/shop", ["src/a.py"])
    ]


def test_each_turn_records_its_branch(home, repo):
    log = ClaudeLog(home, repo).add_turn("zebra")
    log.branch = "feature"
    log.add_turn("horse")

    assert [hit.snippet for hit in Archive().steer(branch="main")] == ["zebra"]
    assert [hit.snippet for hit in Archive().steer(branch="feature")] == ["horse"]
    assert search_session_ids("horse", branch="feature") == ["s1"]


def test_exclusion_holds_after_checkout_is_deleted(home):
    client = create_repo(home / "client", "git@github.com:client/private.git")
    settings = home / ".aicx/backstory.toml"
    settings.parent.mkdir()
    settings.write_text('[archive]\nexclude = ["client/"]\n')
    ClaudeLog(home, client).add_turn("zebra")
    Archive().sync()
    ClaudeLog(home, client / "src", "unseen").add_turn("zebra")
    shutil.rmtree(client)
    shutil.rmtree(home / ".aicx/steer_db")

    assert search_session_ids("zebra") == []
    settings.write_text("")
    assert len(search_session_ids("zebra")) == 2


@pytest.mark.parametrize(
    ("remote", "project"),
    [(None, "local/work"), ("git@h.example:me/Shop", "me/Shop"), ("git@h.example:b/other", "acme/shop")],
)
def test_recorded_remote_overrides_only_a_different_repository(home, remote, project):
    directory = create_repo(home / "work", remote)
    copy_sample("hosts/codex-0.63.0", home)
    for path in home.rglob("*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b"/home/dev/shop", directory.as_posix().encode()))

    assert set(get_session_projects().values()) == {project}
