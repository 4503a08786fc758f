"""Start a process that outlives its parent."""

import subprocess
import sys


def start_detached_module(module: str, *arguments: str, has_pipes: bool = False) -> subprocess.Popen[bytes]:
    """Run `python -m module`. With `has_pipes`, its standard input and output are pipes."""
    stream = subprocess.PIPE if has_pipes else subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],  # -P: never import from the working directory
        stdin=stream,
        stdout=stream,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # Windows: a console of its own
    )
