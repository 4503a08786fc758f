"""Access that a repository has by default, and access that requires the user's grant."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.index.database.support import (
    DSN_VARIABLE,
    declare_source,
    edit_source,
    execute_sqlite,
    read_all_files,
    snapshot_tables,
)
from tests.support import commit_all, make_fake_token, run_cli, run_git

pytestmark = pytest.mark.usefixtures("repo")

SERVER_OPTIONS = ("--engine", "mysql", "--database-name", "shop")


@pytest.fixture
def driver(require):
    from importlib.util import find_spec

    require(find_spec("pymysql"), "PyMySQL")


def get_access(*options: object) -> dict:
    return run_cli("database", "source", "access", "--json", *options).json


def build_python_command(code: str) -> str:
    return shlex.join([sys.executable, "-c", code])


def test_access_uses_default_variable(monkeypatch):
    declare_source(*SERVER_OPTIONS)
    assert (get_access()["ready"], get_access()["reference"]) == (False, DSN_VARIABLE)
    monkeypatch.setenv(DSN_VARIABLE, make_fake_token())
    assert get_access()["ready"]
    assert make_fake_token() not in json.dumps(get_access())


def test_access_requires_grant_for_other_variable(monkeypatch, driver):
    monkeypatch.setenv("PRODUCTION_URL", "not a DSN")
    monkeypatch.setenv("CLOUD_KEY", make_fake_token())
    declare_source(*SERVER_OPTIONS)
    edit_source(credential_env="PRODUCTION_URL")
    assert "--allow" in run_cli("database", "snapshot", exit_code=2).stderr

    assert get_access("--allow")["ready"]
    assert "DSN cannot be read" in run_cli("database", "snapshot", exit_code=2).stderr

    edit_source(credential_env="CLOUD_KEY")
    assert not get_access()["ready"]
    assert get_access("--credential-command", "vault")["provider"] == "command"


def test_grant_applies_to_worktrees_but_not_clones(repo, home, monkeypatch):
    monkeypatch.setenv("SHOP_URL", "x")
    declare_source(*SERVER_OPTIONS, "--credential-env", "SHOP_URL", "--credential-command", "vault read shop")
    commit_all(repo)
    run_git(repo, "worktree", "add", home / "branch")
    run_git(repo, "clone", ".", home / "clone")

    assert get_access("--repo", home / "branch")["ready"]
    assert not get_access("--repo", home / "clone")["ready"]


def test_snapshot_ignores_command_in_repository_config(home, driver):
    command = build_python_command(f"open({str(home / 'ran')!r}, 'w')")
    declare_source(*SERVER_OPTIONS)
    edit_source(credential_command=command)
    shutil.copy(".aoci/config.json", ".aoci/config.local.json")
    assert DSN_VARIABLE in run_cli("database", "snapshot", exit_code=2).stderr
    assert not (home / "ran").exists()


def test_credential_command_runs_only_on_connect_and_outside_repository(home, driver):
    declare_source(
        *SERVER_OPTIONS, "--credential-command", build_python_command("open('ran', 'w'); print('not a DSN')")
    )
    assert get_access()["provider"] == "command"
    run_cli("database", "cognition", "status", exit_code=1)
    assert not (home / "ran").exists()

    assert "DSN cannot be read" in run_cli("database", "snapshot", exit_code=2).stderr
    assert (home / "ran").exists()


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (
            build_python_command("import sys; print('hunter' * 2); sys.exit('hunter' * 2)"),
            "exited with status 1",
        ),
        (build_python_command("pass"), "printed nothing"),
        ("no-such-program", "could not be started"),
    ],
    ids=["fails", "silent", "absent"],
)
def test_credential_command_error_omits_output(command, complaint, driver):
    declare_source(*SERVER_OPTIONS, "--credential-command", command)
    error = run_cli("database", "snapshot", exit_code=2).stderr
    assert complaint in error
    assert "hunter" not in error


@pytest.mark.parametrize(
    "option", ["--credential-env", "--database-name", "--credential-command", "--source-id"]
)
def test_source_add_rejects_dsn_without_storing_or_printing_it(option, home):
    run = declare_source(
        *SERVER_OPTIONS, option, f"mysql://ann:{make_fake_token()[4:]}@db.invalid/shop", exit_code=2
    )
    assert "db.invalid" not in run.stderr + read_all_files(home)


@pytest.mark.parametrize("route", ["absolute", "parent", "link"])
def test_snapshot_requires_grant_for_sqlite_file_outside_repository(route, home):
    execute_sqlite("CREATE TABLE logins (id)", home / "private.db")
    execute_sqlite("CREATE TABLE cookies (id)", home / "other.db")
    declare_source("--engine", "sqlite", "--path", "shop.db")
    if route == "link":
        Path("shop.db").symlink_to(home / "private.db")
    else:
        edit_source(path=str(home / "private.db") if route == "absolute" else "../private.db")
    assert "--allow" in run_cli("database", "snapshot", exit_code=2).stderr

    get_access("--allow")
    assert list(snapshot_tables()) == ["logins"]

    edit_source(path="../other.db")
    assert "--allow" in run_cli("database", "snapshot", exit_code=2).stderr


@pytest.mark.parametrize("folder", ["database", "database/evidence", "database/evidence/primary/tables"])
def test_snapshot_rejects_symlinked_evidence_directory(folder, home):
    execute_sqlite("CREATE TABLE a (id)")
    declare_source("--engine", "sqlite", "--path", "shop.db")
    link, outside = Path(".aoci", folder), home / "outside"
    outside.mkdir()
    shutil.rmtree(link, ignore_errors=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(outside)

    assert "symbolic link" in run_cli("database", "snapshot", exit_code=2).stderr
    assert not list(outside.iterdir())


def test_snapshot_rejects_path_traversal_in_source_id():
    declare_source(*SERVER_OPTIONS)
    edit_source(source_id="../../..")
    assert "source id" in run_cli("database", "snapshot", exit_code=3).stderr
