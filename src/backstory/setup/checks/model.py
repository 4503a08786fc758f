"""The types that `doctor` reports."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec

CheckStatus = Literal["ok", "warning", "error"]


class HealthCheck(msgspec.Struct):
    """`fix` is the command or step that resolves the problem."""

    name: str
    status: CheckStatus
    summary: str
    details: list[str] = []
    fix: str = ""


class CheckResult(NamedTuple):
    """A check, and the function that `doctor --fix` calls for it."""

    check: HealthCheck
    repair: Callable[[], object] | None = None


DOCTOR_FIX_HINT = "Run `backstory doctor --fix`."
