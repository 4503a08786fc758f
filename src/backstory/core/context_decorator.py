"""Like `contextlib.contextmanager`, which on Python 3.15 imports the slow `inspect` module to decorate."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any


class ContextDecorator:
    """A context manager that can also decorate a synchronous function."""

    def __init__(self, create_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._create_context = create_context

    def __enter__(self) -> None:
        self._context = self._create_context()
        self._context.__enter__()

    def __exit__(self, *exception_info: Any) -> None:
        self._context.__exit__(*exception_info)

    def __call__[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call_in_context(*args: P.args, **kwargs: P.kwargs) -> R:
            with self._create_context():
                return function(*args, **kwargs)

        return call_in_context


def define_context_decorator(generator: Callable[[], Iterator[None]]) -> Callable[[], ContextDecorator]:
    return partial(ContextDecorator, contextmanager(generator))
