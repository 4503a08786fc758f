"""Timeouts for calls that cannot be interrupted but are safe to abandon."""

import threading
from collections.abc import Callable

_THREAD_NAME = "backstory-deadline"


def run_with_timeout[T](timeout_seconds: float, function: Callable[[], T]) -> T:
    """Call `function` in a daemon thread and return its result.

    Raise `TimeoutError` after `timeout_seconds`. The thread is not cancelled.
    """
    results: list[T] = []
    errors: list[BaseException] = []

    def run_function() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run_function, name=_THREAD_NAME, daemon=True)
    thread.start()
    thread.join(timeout_seconds)
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError(f"Timed out after {timeout_seconds:g} seconds.")


def has_timed_out_thread() -> bool:
    """If true, exit with `os._exit`: interpreter shutdown could block on a lock that the thread holds."""
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())
