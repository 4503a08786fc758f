"""History follows a checkout through changes of its remote and path, and never passes to another one."""

import os
import shutil

import pytest

from backstory import Archive
from backstory.archive.ingest.reassignment import reassign_directories
from backstory.archive.model.repository_identity import identify_directory
from tests.histories import ClaudeLog, read_stored_files, search_session_ids
from tests.support import create_repo, run_cli, run_git, write_files

SHOP_URL = "git@github.com:acme/shop.git"


def search_repository(directory):
    Archive().sync()
    return sorted(search_session_ids("zebra", repository=identify_directory(directory).repositories))


def delete_directory(directory):
    shutil.rmtree(directory, onexc=lambda _, path, __: (os.chmod(path, 0o700), os.unlink(path)))


def backdate_log(log):
    """Make the log older than any checkout that is created next, whatever the clock's resolution."""
    os.utime(log.path, ns=(0, log.path.stat().st_mtime_ns - 10**9))


@pytest.mark.parametrize(
    ("files", "url"),
    [
        (
            {".ssh/config": "Host other\n HostName x.example\nHost work-*\n  HostName github.com\n"},
            "git@work-1:acme/shop",
        ),
        (
            {".ssh/config": "Include conf.d/*\n", ".ssh/conf.d/a": "host=w1\nhostname=ssh.github.com"},
            "ssh://w1/acme/shop",
        ),
        ({".config/git/config": '[url "https://github.com/"]\n\tinsteadOf = gh:\n'}, "gh:acme/shop"),
        (
            {
                ".config/git/config": "[include]\npath = b",
                ".config/git/b": '[url "git@github.com:acme/"] insteadof=a/',
            },
            "a/shop",
        ),
    ],
    ids=["ssh-alias", "ssh-include", "instead-of", "git-include"],
)
def test_identify_directory_resolves_url_aliases(home, files, url):
    write_files(home, files)

    assert identify_directory(create_repo(home / "clone", url))[:2] == ("acme/shop", "github.com/acme/shop")


def test_history_follows_renamed_remote_to_new_clone(home, repo):
    ClaudeLog(home, repo, "old").add_turn("zebra")
    Archive().sync()
    run_git(repo, "remote", "set-url", "origin", "git@github.com:acme/store.git")
    ClaudeLog(home, repo, "new").add_turn("zebra")

    assert search_repository(repo) == ["new", "old"]
    assert search_repository(create_repo(home / "clone", "https://github.com/acme/store")) == ["new", "old"]


def test_history_follows_moved_checkout_and_not_its_old_path(home):
    original = create_repo(home / "api")
    ClaudeLog(home, original, "synced").add_turn("zebra")
    Archive().sync()
    ClaudeLog(home, original, "unsynced").add_turn("zebra")
    moved = original.rename(home / "moved")
    ClaudeLog(home, moved, "later").add_turn("zebra")

    assert search_repository(moved) == ["later", "synced", "unsynced"]
    assert search_repository(shutil.copytree(moved, home / "copy")) == []
    assert search_repository(create_repo(original)) == []


@pytest.mark.parametrize("is_synced", [False, True])
@pytest.mark.parametrize("old_remote", [None, "git@github.com:client/shop.git"])
def test_new_repository_at_same_path_gets_no_history(home, old_remote, is_synced):
    directory = create_repo(home / "work", old_remote)
    log = ClaudeLog(home, directory).add_prompt("zebra").add_edit(directory / "README.md")
    backdate_log(log.add_edit(directory / "pricing.py").add_edit(directory / "deals.py"))
    if is_synced:
        os.utime(log.path)
        Archive().sync()
    delete_directory(directory)
    write_files(create_repo(directory, SHOP_URL), {"README.md": "", "cart.py": ""})
    ClaudeLog(home, directory, "own").add_turn("zebra")

    assert search_repository(directory) == ["own"]
    assert len(search_session_ids("zebra")) == 2


def test_fresh_clone_adopts_earlier_logs_that_name_its_files(home):
    directory = home / "shop"
    log = ClaudeLog(home, directory, "edits").add_prompt("zebra")
    backdate_log(log.add_edit(directory / "cart.py").add_edit(directory / "src/tax.py"))
    backdate_log(ClaudeLog(home, directory, "chat").add_turn("zebra"))
    write_files(create_repo(directory, SHOP_URL), {"cart.py": "", "src/tax.py": ""})

    assert search_repository(directory) == ["chat", "edits"]


def test_dotfiles_repository_does_not_join_directories_of_home(home):
    create_repo(home, "git@github.com:me/dotfiles.git")
    write_files(home, {"taxes/notes.txt": "", "game/main.c": ""})
    ClaudeLog(home, home / "taxes").add_turn("zebra")

    assert (search_repository(home / "taxes"), search_repository(home / "game")) == (["s1"], [])


def test_reassign_directories_applies_longest_prefix_without_logs(home, repo):
    log = ClaudeLog(home, "/old/shop/src").add_prompt("zebra").add_edit("/old/shop/src/a.py")
    log.add_edit("/old/shop/b.py").add_edit("/old/shop/trees/x/c.py")
    ClaudeLog(home, "/old/shop/vendor", "vendor").add_turn("zebra")
    Archive().sync()
    (repo / "src").mkdir()

    reassign_directories(
        home / ".aicx", {"/old/shop": str(repo), "/old/shop/trees/x": str(repo), "/old/shop/vendor": ""}
    )

    assert Archive().sync().logs_read == 0
    [session] = Archive().sessions(project="acme/shop")
    assert session.files_edited == ["src/a.py", "b.py", "c.py"]
    assert str(repo / "src") in session.reopen
    log.add_edit("/old/shop/d.py")
    assert Archive().sessions(project="acme/shop")[0].files_edited == ["src/a.py", "b.py", "c.py", "d.py"]


@pytest.mark.parametrize(
    "entry", ["acme/*", "*/shop", "ACME/shop.git", "~/shop", "~/sh*", "~", SHOP_URL, "github.com/acme/shop"]
)
def test_exclude_accepts_globs_paths_and_urls(home, repo, entry):
    write_files(home, {".aicx/backstory.toml": f"[archive]\nexclude = ['{entry}']\n"})
    ClaudeLog(home, repo).add_turn("zebra")
    ClaudeLog(home, "/srv/other", "other").add_turn("zebra")

    assert Archive().sync().warnings == []
    assert search_session_ids("zebra") == ["other"]


@pytest.mark.parametrize("remote", [None, "git@github.com:client/secret.git"])
def test_exclusion_holds_after_remote_change_and_move(home, remote):
    directory = create_repo(home / "secret", remote)
    ClaudeLog(home, directory, "first").add_turn("zebra")
    Archive().forget(project="client/secret" if remote else "local/secret", exclude=True)
    run_git(directory, "remote", "set-url" if remote else "add", "origin", SHOP_URL)

    ClaudeLog(home, directory.rename(home / "moved"), "second").add_turn("zebra")
    Archive().sync()

    assert read_stored_files(home / ".aicx") == {}


@pytest.mark.parametrize("pattern", ["store/acme/shop", "acme/shop/", "acme/*", "/store/acme"])
def test_aicxignore_accepts_project_names_and_directories(home, repo, pattern):
    write_files(home, {".aicx/.aicxignore": pattern})
    ClaudeLog(home, repo).add_turn("zebra")
    ClaudeLog(home, "/srv/other", "other").add_turn("zebra")

    assert search_session_ids("zebra") == ["other"]


def test_sync_and_status_report_entries_that_match_nothing(home, repo):
    write_files(
        home, {".aicx/.aicxignore": "acme/shpo/", ".aicx/backstory.toml": "[archive]\nexclude = ['amce/']"}
    )
    ClaudeLog(home, repo).add_turn("zebra")

    warnings = run_cli("sync").stderr

    assert "'amce/' matches no known project" in warnings
    assert "'acme/shpo/' matches no stored chunk" in warnings
    assert len(Archive().status().warnings) == 2


def test_clones_of_one_template_share_no_history_after_their_remotes_diverge(home):
    clones = {
        name: create_repo(home / name, "git@github.com:agency/starter.git") for name in ("bank", "shop")
    }
    for name, clone in clones.items():
        ClaudeLog(home, clone, f"{name}-early").add_turn("zebra")
    Archive().sync()

    for name, clone in clones.items():
        run_git(clone, "remote", "set-url", "origin", f"git@github.com:agency/{name}.git")
        ClaudeLog(home, clone, f"{name}-late").add_turn("zebra")

    assert search_repository(clones["bank"]) == ["bank-early", "bank-late"]
    assert search_repository(clones["shop"]) == ["shop-early", "shop-late"]


def test_later_evidence_also_assigns_sessions_stored_without_project(home):
    directory = home / "shop"
    backdate_log(ClaudeLog(home, directory, "chat").add_turn("zebra"))
    create_repo(directory, SHOP_URL)
    assert search_repository(directory) == []

    log = ClaudeLog(home, directory, "push").add_prompt("zebra")
    log.add_command("git push", "To github.com:acme/shop.git")
    os.utime(log.path, (1, 1))

    assert search_repository(directory) == ["chat", "push"]
