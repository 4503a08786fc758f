import pytest

from backstory import Archive, BackstoryError
from backstory.app.scoped_archive import ScopedArchive
from tests.histories import ClaudeLog
from tests.support import create_repo, run_cli


@pytest.fixture
def wandering_session(home, repo):
    log = ClaudeLog(home, repo).add_turn("Fix the ledger")
    log.cwd = str(create_repo(home / "client", "https://example.com/client/secret"))
    log.add_turn("Nightjar ledger").add_edit(home / "client/nightjar.py")


def test_scoped_archive_returns_only_own_part_of_session(wandering_session, repo):
    [other_hit] = Archive().search("Nightjar ledger", project="secret")
    [other_path] = [Archive().read(other_hit.path).relative_path]
    archive = ScopedArchive(repo)

    results = [
        archive.search("ledger", budget=500),
        archive.steer(),
        archive.sessions(),
        archive.transcript("s1"),
    ]

    assert all("Fix the ledger" in repr(result) for result in results)
    assert "nightjar" not in repr(results).lower()
    assert archive.search("ledger", project="secret") == []
    assert archive.query(lambda view: view.load_chunk(other_path)) is None
    with pytest.raises(BackstoryError, match="No chunk"):
        archive.read(other_hit.path)
    with pytest.raises(TypeError, match="repository filter"):
        archive.sessions(repository="example.com/client/secret")
    with pytest.raises(TypeError, match="no access to the catalog"):
        archive.query_local(lambda view: view.catalog)


def test_user_settings_widen_only_archives_that_allow_it(wandering_session, repo):
    run_cli("config", "set", "--user", "agents.history", "all")
    assert ScopedArchive(repo, sync=True, widen=True).search("Nightjar")
    assert not ScopedArchive(repo).search("Nightjar")
