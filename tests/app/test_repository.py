from hashlib import sha256

from backstory import Repository
from tests.app.support import CART_ENTRY, MONEY_ENTRY, create_indexed_shop, create_recent_log
from tests.histories import ClaudeLog
from tests.support import create_repo, run_cli, write_files


def test_repository_records_and_resumes_work(repo, home):
    repository = Repository(repo)
    task = repository.start_task("Fix refunds", next_action="Write the test")
    repository.update_task(next_action="Round once")
    old_decision = repository.decide("Use floats")
    repository.decide("Use cents", why="Floats drift", supersedes=old_decision.id)
    repository.finalize("The test still fails", success=False, error="499 != 500")
    ClaudeLog(home, repo).add_turn("Why cents?")
    ClaudeLog(home, create_repo(home / "other"), "theirs").add_turn("Why cents?")

    brief, results = repository.resume().text, repository.search("cents")

    assert "Use cents" in brief
    assert "Use floats" not in brief
    assert [failure.text for failure in repository.failures()] == ["499 != 500"]
    assert ([hit.session_id for hit in results.items], results.records[0].why) == (["s1"], "Floats drift")
    assert repository.close_task().status == "resolved"
    assert [listed_task.task_id for listed_task in repository.tasks()] == [task.task_id]


def test_repository_writes_and_reads_index(repo):
    write_files(repo, {"money.py": "def cents(): ...\n"})
    repository = Repository()
    assert repository.scan().missing == 1

    repository.update_entry("money.py", MONEY_ENTRY, sha256(b"def cents(): ...\n").hexdigest())

    assert repository.verify().ok
    assert repository.status().entries == 1
    assert repository.entry("./money.py").line == repository.why(repo / "money.py").entry == MONEY_ENTRY
    assert MONEY_ENTRY in repository.overview("cents").text


def test_resume_lists_task_files_within_budget(repo):
    create_indexed_shop(repo)
    write_files(repo, {"src/ship.py": "def postage_rate():\n    return 3\n"})
    repository = Repository(repo)

    assert CART_ENTRY in repository.resume("the order total is wrong").text
    assert "src/ship.py (postage_rate:1)" in repository.resume("change the postage rate").text
    assert repository.resume("translate the footer").text == ""
    assert all(
        repository.resume("order total cents", budget).tokens <= budget for budget in range(10, 200, 19)
    )


def test_resume_flags_entries_outdated_by_unfinished_session(repo, home):
    create_indexed_shop(repo)
    create_recent_log(home, repo).add_prompt("Translate the footer").add_edit(repo / "src/money.py")
    write_files(repo, {"src/money.py": "changed\n"})
    run_cli("task", "start", "Something else")

    assert f'src/money.py, STALE index entry: "{MONEY_ENTRY}"' in Repository(repo).resume().text


def test_resume_lists_renamed_file_once(repo):
    create_indexed_shop(repo)
    run_cli("task", "start", "Round the cents", "--file", "src/money.py")
    (repo / "src/money.py").rename(repo / "src/amounts.py")

    text = Repository(repo).resume().text

    assert "missing: src/money.py" in text
    assert text.count("- src/amounts.py") == 1


def test_repository_accepts_string_for_list_field(repo):
    repository = Repository(repo)
    repository.start_task("Fix refunds")
    repository.decide("Use cents", files="cart.py")
    result = repository.finalize("Half done", next_steps="Round once", files_edited="cart.py")

    assert repository.search("cents").records[0].files == result.files_edited == ["cart.py"]
    assert repository.tasks()[0].next_action == "Round once"
