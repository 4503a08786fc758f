"""Enabling and disabling sharing, status and compaction."""

import json
import shutil

import pytest

from backstory.continuity.portability import configure
from backstory.continuity.records.queries import list_timeline
from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact_values
from tests.core.secret_templates import TEMPLATES, generate_samples
from tests.support import SAMPLES, commit_all, copy_sample, make_fake_token, run_cli, run_git, write_files

DECISIONS = ".aictx/continuity/decisions.jsonl"


def get_status():
    return run_cli("portability", "status", "--json").json


def read_files(root):
    return {
        path: path.read_bytes() for path in root.rglob("*") if path.is_file() and ".git" not in path.parts
    }


def test_enabling_tracks_only_portable_files_and_writes_aictx_policy(repo):
    shutil.copytree(SAMPLES / "aictx/7.0.1/dot-aictx", repo / ".aictx")
    (repo / ".aictx/continuity/portability.json").unlink()
    write_files(
        repo,
        {".gitignore": "/.aictx/\nbuild/\n", ".aictx/state.json": "{}", ".aictx/repo_map/config.json": "{}"},
    )
    run_cli("decide", "Recorded before sharing")
    configure.configure_sharing(repo, True)
    commit_all(repo)

    shared = set(run_git(repo, "ls-files", ".aictx").splitlines())
    actual_policy = json.loads((repo / ".aictx/continuity/portability.json").read_text())
    assert shared == {
        path.relative_to(repo).as_posix()
        for item in actual_policy["portable_patterns"]
        for path in repo.glob(item)
    }
    aictx_policy = json.loads((SAMPLES / "aictx/7.0.1/dot-aictx/continuity/portability.json").read_text())
    assert sorted(actual_policy.pop("local_only_patterns")) == sorted(aictx_policy.pop("local_only_patterns"))
    assert actual_policy == aictx_policy
    assert run_git(repo, "check-attr", "merge", DECISIONS).endswith("union")
    assert run_cli("decide", "After", "--json").json["to_commit"] == [DECISIONS]


def test_enabling_derives_logs_from_snapshots_and_redacts(repo):
    copy_sample("aictx/6.4.0", repo)
    configure.configure_sharing(repo, False)
    (repo / ".aictx/continuity/handoffs.jsonl").unlink()
    shutil.rmtree(repo / ".aictx/continuity/semantic_repo")
    shutil.rmtree(repo / ".aictx/area_memory/areas")
    write_files(
        repo, {DECISIONS: json.dumps({"decision": make_fake_token()}) + f'\n{{"torn": "{make_fake_token()}'}
    )
    configure.configure_sharing(repo, True)
    commit_all(repo)
    run_git(repo, "clean", "-qfdx")
    assert "still loses a cent" in (repo / ".aictx/continuity/handoffs.jsonl").read_text()
    assert "Talks to the card processor" in [item.text.partition(": ")[2] for item in list_timeline(repo)]
    assert len(list((repo / ".aictx/area_memory/areas").iterdir())) == 2
    assert make_fake_token() not in (repo / DECISIONS).read_text()


def test_disabling_keeps_records_and_reports_tracked_files(repo):
    copy_sample("aictx/7.0.1", repo)
    commit_all(repo)
    assert configure.configure_sharing(repo).changed == []
    before = set(read_files(repo))
    result = configure.configure_sharing(repo, False)
    assert before - set(read_files(repo)) == {repo / ".gitattributes"}
    assert DECISIONS in result.still_tracked
    assert "git rm -r --cached .aictx" in result.notes[-1]
    assert (repo / ".gitignore").read_text().count("AICTX:START") == 1
    assert (get_status()["status"], configure.is_portable(repo)) == ("ok", False)


def test_dry_run_and_rejected_options_write_nothing(repo):
    assert ".gitignore" in configure.configure_sharing(repo, True, dry_run=True).changed
    with pytest.raises(BackstoryError, match="gitignore is disabled"):
        configure.configure_sharing(repo, True, gitignore=False)
    assert read_files(repo) == {}


def test_remove_blocks_restores_files_and_keeps_records_ignored(repo):
    original = "\ufeffbuild/\r\n*.log"
    write_files(repo, {".gitignore": original})
    commit_all(repo)
    configure.configure_sharing(repo, True)
    run_cli("decide", "Keep me")
    configure.remove_blocks(repo)
    assert run_git(repo, "status", "--porcelain") == ""
    assert "Keep me" in run_cli("resume").stdout


def test_local_records_survive_pull_of_shared_records(repo, home):
    clone = home / "clone"
    run_git(home, "clone", "-q", repo, clone)
    run_cli("decide", "Mine", "--repo", clone)
    configure.configure_sharing(repo, True)
    run_cli("decide", "Theirs")
    commit_all(repo)
    run_git(clone, "pull", "-q")
    assert {item.text for item in list_timeline(clone)} == {"Mine", "Theirs"}


def test_status_reports_drift_invalid_rows_and_secrets_without_values(repo):
    configure.configure_sharing(repo, True)
    run_cli("portability", "status", "--strict")
    (repo / ".gitattributes").unlink()
    write_files(
        repo,
        {
            DECISIONS: f'{{"decision": "ok"}}\n\n{{"deci\n{{"rationale": "use {make_fake_token()}"}}\n',
            ".aictx/tasks/threads/a.json": "{\n<<<<<<< ours\n=======\n>>>>>>> theirs\n}",
        },
    )
    report = get_status()
    assert report["sync"]["drift"] == ["gitattributes"]
    assert [(row["path"], row["line"]) for row in report["invalid_rows"]] == [
        (DECISIONS, 3),
        (".aictx/tasks/threads/a.json", 2),
    ]
    [finding] = report["secret_scan"]["findings"]
    assert (finding["path"], finding["line"], finding["field"]) == (DECISIONS, 4, "rationale")
    assert (
        make_fake_token()
        not in json.dumps(report) + run_cli("portability", "status", "--strict", exit_code=1).stdout
    )


def test_compaction_removes_duplicates_and_secrets_and_keeps_distinct_rows(repo):
    configure.configure_sharing(repo, True)
    distinct = [{"decision": f"Rule {number}", "extra": [number]} for number in range(700)]
    secret_row = {"decision": f"Use {make_fake_token()}"}
    invalid_log = f"{json.dumps(secret_row)}\n{json.dumps(secret_row)}\n[1]\n"
    write_files(
        repo,
        {
            DECISIONS: "".join(json.dumps(row) + "\n" for row in [*distinct, *distinct[:5], secret_row]),
            ".aictx/continuity/handoffs.jsonl": invalid_log,
            ".aictx/tasks/threads/a.json": json.dumps({"goal": make_fake_token()}),
        },
    )
    before = read_files(repo)
    assert run_cli("portability", "compact", "--json").json["would_change"] is True
    assert read_files(repo) == before

    result = run_cli("portability", "compact", "--apply", "--json").json
    assert (result["duplicates_removed"], result["secret_redactions"], result["invalid_rows"]) == (5, 2, 1)
    assert [json.loads(line) for line in (repo / DECISIONS).read_text().splitlines()][:-1] == distinct
    assert (repo / ".aictx/continuity/handoffs.jsonl").read_text() == invalid_log
    assert get_status()["secret_scan"]["files"] == [".aictx/continuity/handoffs.jsonl"]

    with (repo / DECISIONS).open("a") as file:  # as a union merge would bring it back
        file.write(json.dumps(secret_row) + "\n")
    assert sum(item.text.startswith("Use ") for item in list_timeline(repo, 1000)) == 1
    assert run_cli("portability", "compact", "--apply", "--json").json["duplicates_removed"] == 1


def test_compaction_removes_lowercased_secrets_from_aictx_ids(repo):
    token_suffix = make_fake_token()[4:].lower()
    task = {"task_id": f"rotate-ghp-{token_suffix}", "goal": "Rotate [redacted:token]"}
    failure = {"failure_id": f"failure::unknown_401_ghp_{token_suffix}", "error_text": "401 [redacted:token]"}
    thread = f".aictx/tasks/threads/{task['task_id']}"
    write_files(
        repo,
        {
            f"{thread}.json": json.dumps(task),
            f"{thread}.events.jsonl": json.dumps({"event": "started", "task_id": task["task_id"]}) + "\n",
            ".aictx/failure_memory/failure_patterns.jsonl": json.dumps(failure) + "\n",
        },
    )
    for command in ["resume", "task list", "failure list", "portability status"]:
        assert token_suffix not in run_cli(*command.split(), "--json").stdout
    [listed] = run_cli("task", "list", "--json").json["tasks"]
    assert run_cli("task", "show", listed["task_id"], "--json").json["goal"] == listed["goal"]
    assert len(get_status()["secret_scan"]["files"]) == 2

    run_cli("portability", "compact", "--apply")
    assert token_suffix not in repr(read_files(repo))
    assert run_cli("task", "list", "--json").json["tasks"] == [listed]
    assert get_status()["status"] == "ok"


@pytest.mark.slow
def test_compaction_finds_every_secret_that_redactor_finds(repo):
    texts = [sample.text for sample in generate_samples(TEMPLATES, seed=0)]
    rows = [{"decision": text, "session": number} for number, text in enumerate(texts)]
    rows += [{"password": "plainword"}, {"commands_executed": ["login", "--password", "plainword"]}]
    write_files(repo, {DECISIONS: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)})
    run_cli("portability", "compact", "--apply")
    assert [json.loads(line) for line in (repo / DECISIONS).read_bytes().splitlines()] == redact_values(rows)


def test_local_records_survive_checkout_of_sharing_branch(repo):
    run_git(repo, "checkout", "-qb", "sharing")
    configure.configure_sharing(repo, True)
    run_cli("decide", "Shared rule")
    commit_all(repo)
    run_git(repo, "checkout", "-q", "main")
    run_cli("decide", "Local rule")
    run_git(repo, "checkout", "-q", "sharing")
    run_git(repo, "checkout", "-q", "main")
    assert "Local rule" in run_cli("resume").stdout
    run_cli("decide", "Later rule")
    assert "Local rule" in run_cli("resume").stdout
    configure.configure_sharing(repo, True)
    assert "Local rule" in (repo / ".aictx/continuity/decisions.jsonl").read_text()


def test_manually_deleted_record_is_not_restored(repo):
    run_cli("decide", "Private rule")
    (log := repo / ".aictx/continuity/decisions.jsonl").write_text("")
    assert run_cli("resume").stdout == ""
    configure.configure_sharing(repo, True)
    assert (run_cli("resume").stdout, log.read_text()) == ("", "")


def test_status_reports_ignore_rule_that_hides_shared_records(repo):
    configure.configure_sharing(repo, True)
    rules = (repo / ".gitignore").read_text()
    write_files(repo, {".gitignore": f"{rules}*.jsonl\n"})
    assert "*.jsonl" in run_cli("portability", "status", "--strict", exit_code=1).stdout
    write_files(repo, {".gitignore": f"*.jsonl\n{rules}"})
    assert get_status()["status"] == "ok"
