"""A process pool that runs a generator function over many jobs.

`multiprocessing` is unsuitable: fork is unsafe with the threads of a server or a search index, spawn
re-executes the caller's script, and its workers outlive a killed parent.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from typing import Any

from backstory.core.errors import BackstoryError
from backstory.core.startup import import_msgspec

_MAX_PREFETCHED_JOBS = 3  # Keeps each worker supplied with its next job.
_BOOTSTRAP_CODE = (
    "import sys; sys.path[:] = sys.argv[1:]; from backstory.core.worker_pool import _serve; _serve()"
)


class WorkerPool[Result]:
    """Worker processes that start immediately, overlapping with the caller, and exit with their parent."""

    def __init__(self, function: Callable[..., Iterable[Result]], worker_count: int) -> None:
        # Omit the working directory from sys.path: it may be an untrusted repository.
        command = [sys.executable, "-P", "-S", "-c", _BOOTSTRAP_CODE, *filter(os.path.isabs, sys.path)]
        self._processes = [
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            for _ in range(worker_count)
        ]
        for process in self._processes:
            _send_message(process.stdin, function)

    def run_jobs(self, jobs: Iterable[object], *shared_arguments: object) -> Iterator[Result]:
        """Yield the results of `function(*shared_arguments, job)`, in order within each job.

        A worker receives one copy of `shared_arguments` for all its jobs.
        """
        pending_jobs = deque(jobs)
        replies: Queue[tuple[str, Any]] = Queue(maxsize=4 * len(self._processes))
        threads = [
            threading.Thread(
                target=_dispatch_jobs, args=(process, shared_arguments, pending_jobs, replies), daemon=True
            )
            for process in self._processes
        ]
        for thread in threads:
            thread.start()
        active_count = len(threads)
        try:
            while active_count:
                kind, value = replies.get()
                if kind == "error":
                    raise value
                if kind == "idle":
                    active_count -= 1
                else:
                    yield value
        finally:
            if active_count:
                self.close()
            while active_count and any(thread.is_alive() for thread in threads):
                with suppress(Empty):
                    replies.get(timeout=0.01)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            with suppress(OSError), process:  # closes its pipes and reaps it
                pass


def _dispatch_jobs(
    process: subprocess.Popen[bytes],
    shared_arguments: tuple[object, ...],
    pending_jobs: deque[Any],
    replies: Queue[tuple[str, Any]],
) -> None:
    assert process.stdout
    running_count = 0
    try:
        _send_message(process.stdin, ("arguments", shared_arguments))
        while pending_jobs or running_count:
            with suppress(IndexError):  # another thread took the last job
                while running_count < (
                    _MAX_PREFETCHED_JOBS if len(pending_jobs) > _MAX_PREFETCHED_JOBS else 1
                ):
                    _send_message(process.stdin, ("job", pending_jobs.popleft()))
                    running_count += 1
            if running_count:
                reply = pickle.load(process.stdout)
                if reply[0] == "done":
                    running_count -= 1
                else:
                    replies.put(reply)
        replies.put(("idle", None))
    except EOFError, OSError, ValueError, pickle.UnpicklingError:
        replies.put(("error", BackstoryError("A worker process was killed.", "Run the command again.")))


def _send_message(stream: Any, value: object) -> None:
    stream.write(pickle.dumps(value))
    stream.flush()


def _serve() -> None:
    import gc
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C.
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.set_threshold(100_000)
    import_msgspec()
    function = pickle.load(sys.stdin.buffer)
    requests: Queue[tuple[str, Any]] = Queue()
    shared_arguments = ()

    def receive_requests() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # The parent exited and released the lock that protects our writes.

    threading.Thread(target=receive_requests, daemon=True).start()
    gc.freeze()
    with suppress(BrokenPipeError):
        while True:
            kind, value = requests.get()
            if kind == "arguments":
                shared_arguments = value
                continue
            try:
                for result in function(*shared_arguments, value):
                    _send_message(output, ("result", result))
            except Exception as error:
                _send_message(output, ("error", error))
            _send_message(output, ("done", None))
    os._exit(0)
