"""Errors that a user can act on. Any other exception is an internal error and exits with status 10."""


class BackstoryError(Exception):
    """Invalid input or state. `cause` describes the problem and `fix` the step that resolves it."""

    exit_code = 2

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}".rstrip()


class NotInitialisedError(BackstoryError):
    exit_code = 3


class BusyError(BackstoryError):
    """Another process holds a lock that this one needs."""


class require_extra:  # A class, because `contextlib` is slow to import and every command loads this module.
    """Context manager that converts `ModuleNotFoundError` to an error that names the missing `extra`."""

    def __init__(self, extra: str) -> None:
        self._extra = extra

    def __enter__(self) -> None:
        pass

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, ModuleNotFoundError):
            fix = f"Install Backstory again with its `{self._extra}` extra."
            raise BackstoryError(f"This needs the package {error.name}.", fix) from None
