"""The benchmarks run from a clone: their imports resolve, and the generator's logs are readable."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from backstory import Archive
from tests.support import commit_all, create_repo, run_git, write_files

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = sorted(path for path in BENCHMARKS.rglob("*.py") if "__main__" in path.read_text(encoding="utf-8"))


def run_script(name, *arguments):
    return subprocess.check_output([sys.executable, BENCHMARKS / name, *map(str, arguments)], text=True)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script_prints_help(script):
    assert run_script(script, "--help").startswith(f"usage: {script.name}")


def test_search_finds_generated_needles(tmp_path, monkeypatch):
    history = tmp_path / "history"
    run_script("generate_history.py", history, "--mb", 10)
    monkeypatch.setenv("HOME", str(history))
    needles = json.loads((history / "truth.json").read_text())["needles"]
    assert needles
    for needle in needles:
        assert [hit.session_id for hit in Archive().search(needle["word"])] == [needle["session"]]


def test_downloaded_locate_tasks_can_be_scored(tmp_path, home):
    upstream = create_repo(tmp_path / "forge/pytest-dev/pytest")
    write_files(upstream, {"src/fixtures.py": "def request_fixture(): pass\n", "src/marks.py": "SKIP = 1\n"})
    commit_all(upstream)
    run_git(upstream, "tag", "8.0.0")
    write_files(upstream, {"src/fixtures.py": "", "src/added.py": "", "changelog.txt": ""})
    commit_all(upstream, "Remove request_fixture")
    run_git(home, "config", "--global", f"url.{tmp_path}/forge/.insteadOf", "https://github.com/")

    data_directory = tmp_path / "data"
    run_script("download_data.py", data_directory, "pytest")

    tasks = data_directory / "pytest-tasks.jsonl"
    assert json.loads(tasks.read_text()) == {"task": "Remove request_fixture", "files": ["src/fixtures.py"]}
    assert json.loads(run_script("score_locate.py", data_directory / "pytest", tasks))["hit@1"] == 1
