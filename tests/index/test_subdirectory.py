"""An index that lies below the root of its repository, as in a monorepo."""

import shutil

import pytest

from backstory import Repository
from backstory.setup.merge_driver import register_driver
from tests.app.support import get_hook_context
from tests.index.storage.test_merge import assert_merged, create_branches, make_branch_step
from tests.index.support import (
    align_index,
    call_tool,
    create_indexed_repo,
    get_drift,
    make_entry_line,
    store_entry,
)
from tests.support import commit_all, create_repo, run_cli, run_git, write_files


@pytest.fixture
def service(repo, home):
    create_indexed_repo(repo)
    store_entry(repo, "store/stock.py", function="Counts packets", r="code:store/orders.py")
    repository_root = create_repo(home / "mono")
    directory = shutil.copytree(repo, repository_root / "service", ignore=shutil.ignore_patterns(".git"))
    commit_all(repository_root)
    return directory


def test_index_opens_from_its_directory_and_below(service):
    for content in ("one\n", "two\n"):
        write_files(service, {"README.md": content})
        commit_all(service)
    assert get_drift(service / "store") == {"stale": ["README.md"]}
    assert "-# Shop" in call_tool(service, "maintain")["candidates"][0]["diff"]
    align_index(service)
    assert Repository(service / "store").verify().ok
    run_cli("verify", "--repo", service.parent, exit_code=3)


def test_locate_uses_subdirectory_entries(service):
    [hit] = run_cli("locate", "packets", "--repo", service, "--json").json["items"]
    assert (hit["path"], "Counts packets" in hit["entry"]) == ("store/stock.py", True)


def test_why_and_edit_hook_find_index_by_file_path(service):
    result = Repository(service.parent).why("service/store/stock.py")
    assert ("Counts packets" in result.entry, result.uses) == (True, ["service/store/orders.py"])
    edit = {"tool_name": "Edit", "tool_input": {"file_path": str(service / "README.md")}}
    assert make_entry_line("README.md") in get_hook_context(
        "claude", "before-edit", cwd=service.parent, **edit
    )


@pytest.mark.parametrize("driver", [True, False])
def test_subdirectory_index_merges_and_repairs(service, driver):
    repository_root = service.parent
    if driver:
        register_driver(repository_root)
    create_branches(
        repository_root,
        make_branch_step(service, "ann", "store/orders.py"),
        make_branch_step(service, "bob", "store/stock.py"),
    )
    run_git(repository_root, "merge", "theirs", "--no-commit", check=driver)
    run_cli("repair", "--repo", repository_root)
    assert run_git(repository_root, "ls-files", "--unmerged") == ""
    assert_merged(service)
    run_cli("verify", "--repo", service)


def test_credential_grant_does_not_apply_to_sibling_index(service):
    source = ["--source-id", "primary", "--engine", "postgresql", "--database-name", "shop"]
    run_cli("database", "source", "add", *source, "--credential-command", "echo", "--repo", service)
    sibling = shutil.copytree(service, service.with_name("other"))
    ready = [
        run_cli("database", "source", "access", "--repo", directory, "--json").json["ready"]
        for directory in (service, sibling)
    ]
    assert ready == [True, False]
