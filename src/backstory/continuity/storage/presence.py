"""A cheap test that lets hooks and searches skip importing the rest of this package."""

import os
from pathlib import Path

from backstory.continuity.storage import layout
from backstory.core.git import find_checkout


def may_have_records(root: Path) -> bool:
    """Return whether `root`, its main worktree or its Git directory has a records directory."""
    paths = [root / layout.RECORDS_DIRECTORY]
    if checkout := find_checkout(root):
        if checkout.git_dir != checkout.common_dir and checkout.main_root == checkout.root:
            return True  # only Git can name the main worktree of a submodule
        paths += [parent / layout.RECORDS_DIRECTORY for parent in (checkout.main_root, checkout.common_dir)]
        paths.append(checkout.common_dir / layout.PRIVATE_COPIES)  # all that `git clean -x` leaves
    return any(map(os.path.isdir, paths))
