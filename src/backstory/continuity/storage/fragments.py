"""Log fragments: the rows that one author added to a shared log on one branch.

A forge applies no merge driver, not even `union`, so two branches that append to one file conflict there.
Each branch therefore appends to files of its own, and readers join them with the log.
"""

from backstory.continuity.storage import layout

# These files are below the repository's own, so they work with the rule blocks that aictx writes.
GIT_RULE_FILES = {
    "continuity/.gitignore": b"!/.gitignore\n!/fragments/\n",
    f"{layout.FRAGMENTS}/.gitattributes": b"*.jsonl merge=union\n",
}
_LOGS_BY_FILE_NAME = {name.rpartition("/")[2]: name for name in (*layout.ROW_LOGS, layout.REVIEWS)}


def get_fragment_name(log_name: str, writer_id: str) -> str:
    stem = log_name.rpartition("/")[2].removesuffix(".jsonl")
    return f"{layout.FRAGMENTS}/{stem}.{writer_id}.jsonl"


def get_log_name(fragment_name: str) -> str:
    """Return the log that `fragment_name` belongs to, or "" if there is none."""
    stem = fragment_name.rpartition("/")[2].removesuffix(".jsonl").rpartition(".")[0]
    file_name = f"{stem}.jsonl"
    if file_name.endswith(layout.TASK_LOG_SUFFIX):
        return f"{layout.TASKS}/{file_name}"
    return _LOGS_BY_FILE_NAME.get(file_name, "")
