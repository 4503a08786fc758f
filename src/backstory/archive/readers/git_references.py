"""Find the commits and pull requests that a call created, from the call and its output."""

import re

from backstory.archive.model.messages import Commit

_MAX_COMMITS = 100
_COMMIT_COMMAND = re.compile(r"\bgit\b[^|;&\n]{0,200}? (?:commit|cherry-pick|revert|--continue)\b")
_PULL_REQUEST_CALL = re.compile(r"\b(?:gh pr|glab mr) create\b|create_(?:pull|merge)_request$")
_COMMIT_SUMMARY = re.compile(
    r"^\[(detached HEAD|\S{1,250}) (?:\([^)\n]{1,40}\) )?([0-9a-f]{7,64})\] ", re.MULTILINE
)
_PULL_REQUEST_URL = re.compile(
    r"https://[\w.:-]{1,100}(?:/[\w.-]{1,100}){2,8}/(?:pull|merge_requests)/\d{1,9}\b"
)


def may_create_commit(command: str) -> bool:
    return "git" in command and _COMMIT_COMMAND.search(command) is not None


def may_create_pull_request(command_or_tool_name: str) -> bool:
    return "create" in command_or_tool_name and _PULL_REQUEST_CALL.search(command_or_tool_name) is not None


def find_commits(output: str) -> tuple[Commit, ...]:
    """Parse the `[branch sha] subject` line that Git prints for each new commit."""
    summaries = _COMMIT_SUMMARY.findall(output)[:_MAX_COMMITS]
    return tuple(Commit(sha, "" if branch == "detached HEAD" else branch) for branch, sha in summaries)


def find_pull_requests(output: str) -> tuple[str, ...]:
    """Return the URLs that are alone on a line, as `gh` prints them, or else the first URL."""
    lines = (line.strip() for line in output.split("\n") if "https://" in line)
    if urls := tuple(dict.fromkeys(filter(_PULL_REQUEST_URL.fullmatch, lines))):
        return urls
    return (match[0],) if (match := _PULL_REQUEST_URL.search(output)) else ()
