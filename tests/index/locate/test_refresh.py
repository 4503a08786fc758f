import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from backstory.core.locks import file_lock
from backstory.index.locate.refresh import get_map_status, refresh_map
from backstory.index.locate.service import locate_files
from tests.support import BACKSTORY, commit_all, make_fake_token, run_git, write_files


def locate_paths(root, text, **options):
    return [hit.path for hit in locate_files(root, text, **options)]


def wait_for_stable_signatures():
    """A file that was changed a moment ago is read again by the next refresh."""
    time.sleep(0.05)


def overwrite_in_place(file):
    """Truncating a file that a tantivy thread still has mapped would kill the process with SIGBUS."""
    with file.open("r+b") as opened:
        opened.write(b"\xff" * file.stat().st_size)


def generate_files(count):
    return {f"pkg{n % 20}/m{n}.py": f"def job_{n}():\n    return 'word{n}'\n" * 20 for n in range(count)}


def test_refresh_reads_only_changed_files(repo):
    write_files(repo, {"a.py": "apple", "b.py": "banana", "c.py": "cherry", "d.py": "damson"})
    commit_all(repo)
    wait_for_stable_signatures()
    assert refresh_map(repo).files_read == 4
    assert refresh_map(repo).files_read == 0

    write_files(repo, {"a.py": "apricot", "e.py": "elder"})
    (repo / "b.py").unlink()
    wait_for_stable_signatures()
    assert get_map_status(repo).files_pending == 3
    assert refresh_map(repo).files_read == 2
    assert sorted(locate_paths(repo, "apricot elder cherry")) == ["a.py", "c.py", "e.py"]
    assert locate_paths(repo, "apple banana") == []
    assert refresh_map(repo, full=True).files_read == 4


def test_refresh_detects_edit_with_same_size_and_mtime(repo):
    file = repo / "a.py"
    for word in ("apple", "melon", "lemon"):
        file.write_text(word)
        os.utime(file, (1_000_000, 1_000_000))
        assert locate_paths(repo, word) == ["a.py"]


def test_refresh_follows_renamed_directory(repo):
    write_files(repo, {"old/a.py": "apple"})
    wait_for_stable_signatures()
    assert locate_paths(repo, "apple") == ["old/a.py"]
    (repo / "old").rename(repo / "new")
    assert locate_paths(repo, "apple") == ["new/a.py"]


def test_each_worktree_has_own_map_and_stays_clean(repo, home):
    write_files(repo, {"a.py": "apple"})
    commit_all(repo)
    run_git(repo, "worktree", "add", "-q", home / "other")
    write_files(home / "other", {"a.py": "melon"})
    commit_all(home / "other")
    assert (locate_paths(repo, "melon"), locate_paths(home / "other", "melon")) == ([], ["a.py"])
    assert locate_paths(repo, "apple", refresh=False) == ["a.py"]
    assert (
        run_git(repo, "status", "--porcelain", "--ignored")
        == run_git(home / "other", "status", "-s", "--ignored")
        == ""
    )


def test_map_outside_git_is_stored_in_home(home):
    write_files(home / "plain", {"a.py": "apple"})
    assert locate_paths(home / "plain", "apple") == ["a.py"]
    assert os.listdir(home / "plain") == ["a.py"]
    assert Path(get_map_status(home / "plain").cache).is_relative_to(home / ".aicx")


def test_secret_ignored_and_symlinked_files_are_not_read(repo, home):
    write_files(home / "outside", {"a.py": "apple"})
    write_files(
        repo, {"moved/a.py": "", "piped.py": "", ".env": "apple", "server.pem": "apple", "prod.env": "apple"}
    )
    write_files(repo, {".gitignore": "ignored.py\n", "ignored.py": "apple", "kept.py": "apple"})
    commit_all(repo)
    (repo / "link.py").symlink_to(home / "outside/a.py")
    shutil.rmtree(repo / "moved")
    (repo / "moved").symlink_to(home / "outside")
    (repo / "piped.py").unlink()
    os.mkfifo(repo / "piped.py")
    assert locate_paths(repo, "apple") == ["kept.py"]


def test_map_contains_no_secret(repo):
    token = make_fake_token()
    write_files(repo, {"a.py": f'client = Github("{token}")\n\n\ndef {token}():\n    pass\n'})
    assert locate_paths(repo, "github client") == ["a.py"]
    assert locate_paths(repo, token) == locate_paths(repo, token[4:]) == []
    for file in Path(get_map_status(repo).cache).iterdir():
        assert token[4:20].lower().encode() not in file.read_bytes().lower()


def test_secret_at_size_limit_is_not_partially_indexed(repo):
    token = make_fake_token()
    write_files(repo, {".aictx/repo_map/config.json": '{"max_parse_file_bytes": 1000}'})
    write_files(repo, {"a.py": "apple\n".ljust(970) + token})
    assert locate_paths(repo, "apple") == ["a.py"]
    assert locate_paths(repo, token[4:30]) == []


@pytest.mark.parametrize("pattern", ["meta.json", ".managed.json", "*.idx", "*.term", "*.store", "*.fast"])
@pytest.mark.parametrize("damage", [Path.unlink, overwrite_in_place])
def test_corrupt_map_is_rebuilt(repo, pattern, damage):
    write_files(repo, {"a.py": "apple"})
    wait_for_stable_signatures()
    refresh_map(repo)
    files = list(Path(get_map_status(repo).cache).glob(pattern))
    assert files
    for file in files:
        damage(file)
    assert locate_paths(repo, "apple", refresh=False) in ([], ["a.py"])
    assert locate_paths(repo, "apple") == ["a.py"]


def test_locate_works_with_unwritable_cache(repo):
    write_files(repo, {"a.py": "apple", ".git/backstory": "not a folder"})
    assert locate_paths(repo, "apple") == ["a.py"]


def test_locate_without_refresh_does_not_build_lock_or_import_parser(repo):
    write_files(repo, {"a.py": "apple", "gone.py": "apple"})
    assert locate_paths(repo, "apple", refresh=False) == []
    assert not (repo / ".git/backstory").exists()

    refresh_map(repo)
    write_files(repo, {"new.py": "apple"})
    (repo / "gone.py").unlink()
    script = (
        "import sys, pathlib; from backstory.index.locate.service import locate_files;"
        "print(*[hit.path for hit in locate_files(pathlib.Path.cwd(), 'apple', refresh=False)],"
        "'tree_sitter' in sys.modules)"
    )
    with file_lock(Path(get_map_status(repo).cache).with_suffix(".lock")):
        assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["a.py", "False"]


@pytest.mark.slow
def test_concurrent_first_lookups_all_succeed(repo):
    write_files(repo, generate_files(600))
    lookups = [
        subprocess.Popen([*BACKSTORY, "locate", f"word{n}"], stdout=subprocess.PIPE, text=True)
        for n in range(4)
    ]
    assert [lookup.communicate()[0].split() for lookup in lookups] == [[f"pkg{n}/m{n}.py"] for n in range(4)]
    assert get_map_status(repo).files_indexed == 600


@pytest.mark.slow
def test_killed_build_is_completed_by_next_lookup(repo):
    write_files(repo, generate_files(1500))
    for delay in (0.1, 0.2, 0.3, 0.5, 0.8):
        with subprocess.Popen([*BACKSTORY, "map", "refresh", "--full"], stdout=subprocess.DEVNULL) as build:
            time.sleep(delay)
            build.kill()
        assert locate_paths(repo, "word1499") == ["pkg19/m1499.py"]
        status = get_map_status(repo)
        assert (status.files_indexed, status.symbols_indexed, status.files_pending) == (1500, 30_000, 0)
