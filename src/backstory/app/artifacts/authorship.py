"""Identify the timeline entries that this user wrote, including under an earlier Git email address."""

from pathlib import Path
from typing import NamedTuple

from backstory.archive.storage.tombstones import hash_name
from backstory.core.config import get_store_root
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, read_text, write_atomic
from backstory.core.git import find_checkout, read_git_text

_AUTHORS_FILE = "backstory-timeline-authors"


class TimelineAuthor(NamedTuple):
    current_hash: str
    all_hashes: frozenset[str]


def load_author(root: Path) -> TimelineAuthor:
    email = read_git_text(root, "config", "user.email", allowed_codes=(0, 1)) if find_checkout(root) else ""
    path = get_store_root() / _AUTHORS_FILE
    current_hash = hash_name(email)[:6]
    earlier_hashes = read_text(path).split() if path.is_file() else []
    return TimelineAuthor(current_hash, frozenset([current_hash, *earlier_hashes]))


def save_author(author: TimelineAuthor) -> None:
    path = make_private_directory(get_store_root()) / _AUTHORS_FILE
    write_atomic(path, "\n".join(sorted(author.all_hashes)).encode(), mode=PRIVATE_FILE_MODE)
