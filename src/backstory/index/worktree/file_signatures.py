"""Detect file changes from `lstat` alone."""

import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISREG

RECENTLY_CHANGED = 0
NOT_A_FILE = 1
HAS_CHANGE_TIME = sys.platform != "win32"  # there `st_ctime` is the time of creation

_CLOCK_TICK_NS = 30_000_000
_SECOND_NS = 1_000_000_000


def get_stat_signatures(root: Path, paths: Iterable[str]) -> list[int]:
    """Return for each path an integer that changes when the file does and is the same in every process.

    The change time advances even if size and modification time are restored. A second edit within one tick of
    the file system clock is undetectable, so until then the signature is `RECENTLY_CHANGED`.
    """
    now, prefix, lstat, signatures = time.time_ns(), f"{root}/", os.lstat, []
    stable_before = now - 2 * _SECOND_NS
    for path in paths:
        try:
            stat_result = lstat(prefix + path)
        except OSError:
            signatures.append(NOT_A_FILE)
            continue
        change_time = stat_result.st_ctime_ns if HAS_CHANGE_TIME else stat_result.st_mtime_ns
        if not S_ISREG(stat_result.st_mode):
            signatures.append(NOT_A_FILE)
        elif change_time < stable_before or abs(now - change_time) > (
            _CLOCK_TICK_NS if change_time % _SECOND_NS else 2 * _SECOND_NS
        ):
            signatures.append(
                hash((change_time, stat_result.st_mtime_ns, stat_result.st_size, stat_result.st_ino))
            )
        else:
            signatures.append(RECENTLY_CHANGED)
    return signatures
