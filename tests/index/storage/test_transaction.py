import errno
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from subprocess import run

import pytest

from backstory.index.authoring.repair import repair_index
from backstory.index.storage import loader
from tests.index.support import (
    SOURCES,
    call_tool,
    create_indexed_repo,
    get_drift,
    get_finding_codes,
    make_entry_line,
    make_proposal,
    replace_in_file,
    snapshot_files,
    store_entry,
)
from tests.support import BACKSTORY, run_cli, run_git, write_files

DISK_OPERATIONS = ("replace", "fsync", "unlink")
KILLED_EXIT_CODE = 9

# The other thread is xdist's, and holds no lock that the child takes.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def run_and_kill_at(step: int, operation) -> bool:
    """Run `operation` in a child process that exits without cleanup at disk operation number `step`."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, KILLED_EXIT_CODE)
        return code == KILLED_EXIT_CODE
    calls = itertools.count()
    for name in DISK_OPERATIONS:
        real = getattr(os, name)
        setattr(
            os,
            name,
            lambda *args, real=real: os._exit(KILLED_EXIT_CODE) if next(calls) == step else real(*args),
        )
    try:
        operation()
        os._exit(0)
    finally:
        os._exit(1)


def read_tracked_files(root):
    files = snapshot_files(root, "aoci*") | snapshot_files(root, ".aoci/*.json")
    return {path.name: data for path, data in files.items()}


@pytest.fixture
def changed(repo):
    """An index, and a batch that changes one entry and adds another."""
    create_indexed_repo(repo)
    write_files(repo, {"store/stock.py": "changed\n", "new/thing.py": "new\n"})
    return [make_proposal(repo, "store/stock.py", function="Changed"), make_proposal(repo, "new/thing.py")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
class TestCrashes:
    def test_crash_at_any_step_leaves_old_or_new_state(self, repo, home, changed):
        old, old_drift, outcomes = read_tracked_files(repo), get_drift(repo), []
        finished = shutil.copytree(repo, home / "finished")
        call_tool(finished, "update_entry", entries=changed)
        for step in itertools.count():
            copy = shutil.copytree(repo, home / f"copy{step}")
            if not run_and_kill_at(step, lambda copy=copy: call_tool(copy, "update_entry", entries=changed)):
                break
            current_drift = get_drift(copy)
            assert current_drift in (old_drift, {})
            call_tool(copy, "maintain")
            assert read_tracked_files(copy) == (old if current_drift else read_tracked_files(finished))
            assert call_tool(copy, "update_entry", entries=changed)["aligned"]
            assert run_git(copy, "status", "--porcelain") == run_git(finished, "status", "--porcelain")
            outcomes.append("old" if current_drift else "new")
        assert outcomes == sorted(outcomes, reverse=True)
        assert min(outcomes.count("old"), outcomes.count("new")) >= 4

    @pytest.mark.slow
    def test_manifest_is_published_last(self, repo, home):
        write_files(repo, SOURCES)
        for step in itertools.count():
            copy = shutil.copytree(repo, home / f"copy{step}")
            if not run_and_kill_at(step, lambda copy=copy: run_cli("scan", "--repo", copy)):
                break
            if (copy / "aoci.txt").exists():
                assert {"aoci.meta.txt", "aoci.code.txt", "config.json"} <= read_tracked_files(copy).keys()
            run_cli("scan", "--force", "--repo", copy)
            assert len(get_drift(copy)["missing"]) == 4
        assert step > 10

    def test_edit_after_crash_blocks_writes_until_repair(self, repo, home, changed):
        for step in itertools.count():
            copy = shutil.copytree(repo, home / f"copy{step}")
            assert run_and_kill_at(step, lambda copy=copy: call_tool(copy, "update_entry", entries=changed))
            if get_finding_codes(copy) == ["write_interrupted"]:
                break
        replace_in_file(
            copy / "aoci.code.txt", make_entry_line("README.md"), make_entry_line("README.md") + "\n# by hand"
        )
        before = read_tracked_files(copy)
        assert call_tool(copy, "update_entry", entries=changed)["stop"]["code"] == "write_conflict"
        assert get_finding_codes(copy) == ["write_conflict"]
        assert repair_index(copy)
        assert read_tracked_files(copy) == before
        assert call_tool(copy, "update_entry", entries=changed)["aligned"]


def test_concurrent_edit_is_not_overwritten(repo, changed, monkeypatch):
    real = os.fsync

    def edit_during_fsync(descriptor):
        monkeypatch.setattr(os, "fsync", real)
        replace_in_file(
            repo / "aoci.code.txt", make_entry_line("README.md"), make_entry_line("README.md") + "\n# by hand"
        )

    monkeypatch.setattr(os, "fsync", edit_during_fsync)
    assert call_tool(repo, "update_entry", entries=changed)["status"] == "stopped"
    assert "# by hand" in (repo / "aoci.code.txt").read_text()
    assert run_git(repo, "diff", "--stat", ".aoci") == ""


def test_full_disk_stops_write_and_keeps_old_state(repo, changed, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = read_tracked_files(repo)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space" in call_tool(repo, "update_entry", entries=changed)["stop"]["cause"]
    assert read_tracked_files(repo) == before


def test_foreign_lock_blocks_write_until_stale(repo, changed, monkeypatch):
    monkeypatch.setattr("backstory.index.storage.transaction._AOCI_LOCK_TIMEOUT_SECONDS", 0)
    write_files(repo, {".aoci/lock": '{"pid": 1, "token": "other"}'})
    assert call_tool(repo, "update_entry", entries=changed)["status"] == "stopped"
    os.utime(repo / ".aoci/lock", (0, 0))
    store_entry(repo, "store/stock.py")


def test_parallel_writers_lose_no_entries(repo):
    paths = [f"d{number}/m.py" for number in range(5)]
    write_files(repo, {path: f"{path}\n" for path in paths})
    run_cli("scan")

    def run_writer(path):
        options = [
            "--path",
            path,
            "--entry",
            make_entry_line(path),
            "--source-sha256",
            make_proposal(repo, path)["source_sha256"],
        ]
        return run([*BACKSTORY, "update-entry", *options], capture_output=True).returncode

    with ThreadPoolExecutor(len(paths)) as pool:
        assert list(pool.map(run_writer, paths)) == [0] * len(paths)
    assert sorted(loader.load_entry_lines(repo)) == paths
    assert get_drift(repo) == {}
