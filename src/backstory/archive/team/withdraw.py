"""Deletes history from the cluster. Offline or without the extra, the next push does it."""

from pathlib import Path

from backstory.archive.team.settings import is_connected
from backstory.core.errors import BackstoryError
from backstory.core.text import format_count


def withdraw_chunks(root: Path, *, with_changed: bool = True) -> str | None:
    """Return a message for the user, or None if no cluster is connected."""
    try:
        if not is_connected(root):
            return None
        from backstory.archive.team.push import delete_stale_chunks

        deleted = delete_stale_chunks(root, with_changed=with_changed)
    except BackstoryError as error:
        return f"The team may still see it. {error.cause} The next `backstory team push` deletes it."
    rest = " The next push sends again what remains of them." if deleted and with_changed else ""
    return f"Deleted {format_count(deleted, 'chunk')} from the team's cluster.{rest}"
