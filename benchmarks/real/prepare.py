"""Build a real-history data set from a repository that publishes its Claude Code logs as Entire checkpoints.

    prepare.py GIT_DIR OUTPUT_DIRECTORY [--name entireio/cli] [--date 2026-03-06]

OUTPUT_DIRECTORY gets:
    repo/          the default branch as of --date, without the checkpoint refs
    home/          every session's log, with its working directory rewritten to repo/
    foreign-home/  the same logs unchanged, so none of their working directories exists
    commits.json   {commit: [session ids]}, from the Entire-Checkpoint trailers

The logs hold personal details: never commit them or any part of them.
"""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

CHECKPOINT_REFS = ["refs/heads/entire/checkpoints", "refs/entire/checkpoints", "refs/pull/627/head"]


def run_git(git_dir: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "--git-dir", git_dir, *arguments], capture_output=True).stdout


def list_log_blobs(git_dir: Path) -> dict[str, set[str]]:
    """Map each log blob to the ids of the checkpoints that hold it."""
    checkpoints_by_blob = defaultdict(set)
    for ref in run_git(git_dir, "for-each-ref", "--format=%(refname)", *CHECKPOINT_REFS).decode().split():
        for row in run_git(git_dir, "ls-tree", "-r", ref).decode().splitlines():
            _, _, blob, path = row.split(maxsplit=3)
            if path.endswith("full.jsonl"):
                checkpoints_by_blob[blob].add("".join(path.split("/")[:2]))
    return checkpoints_by_blob


def read_first_records(log: bytes) -> list[dict[str, str]]:
    try:
        records = [json.loads(line) for line in log.split(b"\n", 20)[:20] if line]
    except ValueError:
        return []
    return [record for record in records if {"sessionId", "message", "cwd"} <= record.keys()]


def write_logs(git_dir: Path, output_directory: Path) -> dict[str, set[str]]:
    """Write the longest snapshot of each session; return the session ids of each checkpoint."""
    sessions_by_checkpoint, longest_size = defaultdict(set), defaultdict(int)
    local_directory = output_directory / "home/.claude/projects/real"
    foreign_directory = output_directory / "foreign-home/.claude/projects/real"
    local_directory.mkdir(parents=True)
    foreign_directory.mkdir(parents=True)
    repo_path = str(output_directory / "repo").encode()
    for blob, checkpoints in list_log_blobs(git_dir).items():
        log = run_git(git_dir, "cat-file", "blob", blob)
        if not (records := read_first_records(log)):
            continue
        session_id, cwd = records[-1]["sessionId"], records[0]["cwd"].encode()
        for checkpoint in checkpoints:
            sessions_by_checkpoint[checkpoint].add(session_id)
        if len(log) > longest_size[session_id]:
            longest_size[session_id] = len(log)
            (foreign_directory / f"{session_id}.jsonl").write_bytes(log)
            (local_directory / f"{session_id}.jsonl").write_bytes(log.replace(cwd, repo_path))
    return sessions_by_checkpoint


def create_repo(git_dir: Path, repo: Path, name: str, end_date: str) -> None:
    head = (
        run_git(git_dir, "rev-list", "-1", "--first-parent", f"--before={end_date}T00:00:00Z", "HEAD")
        .decode()
        .strip()
    )
    subprocess.run(["git", "init", "-q", "-b", "main", repo], check=True)
    subprocess.run(["git", "-C", repo, "fetch", "-q", "--no-tags", git_dir, head], check=True)
    subprocess.run(["git", "-C", repo, "reset", "-q", "--hard", head], check=True)
    subprocess.run(["git", "-C", repo, "remote", "add", "origin", f"https://github.com/{name}"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("git_dir", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--name", default="entireio/cli")
    parser.add_argument("--date", default="2026-03-06")
    options = parser.parse_args()
    git_dir, output_directory = options.git_dir.resolve(), options.output_directory.resolve()
    sessions_by_checkpoint = write_logs(git_dir, output_directory)
    create_repo(git_dir, output_directory / "repo", options.name, options.date)
    sessions_by_commit = {}
    for message in (
        run_git(output_directory / "repo/.git", "log", "-z", "--no-merges", "--format=%H%n%B")
        .decode()
        .split("\0")
    ):
        checkpoints = re.findall(r"Entire-Checkpoint: (\w+)", message)
        if session_ids := {
            session_id for checkpoint in checkpoints for session_id in sessions_by_checkpoint[checkpoint]
        }:
            sessions_by_commit[message[:40]] = sorted(session_ids)
    (output_directory / "commits.json").write_text(json.dumps(sessions_by_commit))
    session_count = len(list((output_directory / "home/.claude/projects/real").iterdir()))
    print(f"{session_count} sessions, {len(sessions_by_commit)} labelled commits")


if __name__ == "__main__":
    main()
