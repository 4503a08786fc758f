"""Replay a session's commands to find the failures that later work has not overtaken."""

import re
from collections.abc import Sequence

from msgspec import Struct

from backstory.app.brief.check_scope import CheckScope
from backstory.app.brief.command_runs import CommandRun
from backstory.archive.analysis.results import FailedTest

_MAX_COMMANDS_AFTER_ERROR = 8  # after this many, a failed command that is not a check was abandoned
_USAGE_ERROR_PATTERN = (
    r"(?i)syntax error|compile error|parse error|command not found|\busage:"
    r"|(?:unknown|invalid|illegal|unrecognized) (?:option|flag|argument|command)"
)


class OpenFailure(Struct):
    run: CommandRun
    tests: list[FailedTest]  # those of the run that still fail
    pending_scopes: list[CheckScope]  # the run's checks that have not been repeated
    has_later_pass: bool = False  # whether a check of the same kind has passed since

    def format_error(self, max_tokens: int) -> str:
        if not self.tests:
            return self.run.format_error(max_tokens)
        return ": ".join(filter(None, (self.tests[0].name, self.get_test_error(0))))

    def get_test_error(self, index: int) -> str:
        """An error line that names no test is attributed to the run's first failed test."""
        test = self.tests[index]
        return test.error or ("".join(self.run.error_lines[:1]) if test == self.run.failed_tests[0] else "")


def find_open_failures(
    runs: Sequence[CommandRun], *, request_position: int, edit_position: int
) -> list[OpenFailure]:
    """Return failed tests first, then other checks, then other commands; the latest first within each.

    `request_position` and `edit_position` are those of the last request and the last edit.
    """
    finished_runs = [run for run in runs if run.has_finished]
    failures: list[OpenFailure] = []
    for index, run in enumerate(finished_runs):
        failures = [failure for failure in failures if _apply_run(failure, run)]
        if not run.has_failed:
            continue
        later_count = len(finished_runs) - 1 - index
        if run.analysis.is_check or (run.failed_tests and not run.analysis.is_read_only):
            failures.append(OpenFailure(run, list(run.failed_tests), run.check_scopes))
        elif not _is_incidental(run, later_count, request_position, edit_position):
            failures.append(OpenFailure(run, [], []))
    ranked = sorted(
        failures, key=lambda failure: (not failure.tests, not failure.pending_scopes, -failure.run.position)
    )
    return [failure for failure in ranked if not failure.run.analysis.is_read_only] or ranked


def _is_incidental(run: CommandRun, later_count: int, request_position: int, edit_position: int) -> bool:
    if run.position < request_position:
        return True
    if run.analysis.is_read_only:
        is_mistyped = re.search(_USAGE_ERROR_PATTERN, run.call.output) is not None
        return is_mistyped or later_count > 0 or run.position < edit_position
    return later_count > _MAX_COMMANDS_AFTER_ERROR


def _apply_run(failure: OpenFailure, run: CommandRun) -> bool:
    """Update `failure` with the later `run`. Return whether it is still open."""
    if run.analysis.is_read_only:
        return True
    if run.has_passed and (run.analysis.is_test if failure.tests else run.analysis.is_check):
        failure.has_later_pass = True
    is_check_failure = bool(failure.tests or failure.pending_scopes)
    if (
        run.has_passed
        and ("git", "commit") in run.programs
        and (failure.has_later_pass or not is_check_failure)
    ):
        return False
    if failure.tests:
        failure.tests = [test for test in failure.tests if not _reruns_test(run, test, failure.run)]
        return bool(failure.tests)
    if not is_check_failure:
        return not failure.run.programs & run.programs
    if run.failed_tests and failure.run.analysis.is_test:  # a narrower run has named the tests
        return False
    pending_scopes = [
        pending
        for pending in failure.pending_scopes
        if not any(scope.covers(pending) for scope in run.check_scopes)
    ]
    if run.has_passed:
        failure.pending_scopes = pending_scopes
    return bool(pending_scopes)


def _reruns_test(run: CommandRun, test: FailedTest, origin: CommandRun) -> bool:
    """Return whether `run` has a newer result for `test`."""
    if test.name in run.passed_tests or any(other.name == test.name for other in run.failed_tests):
        return True
    if test.suite in run.passed_tests and all(scope.selects_name(test.name) for scope in run.check_scopes):
        return True
    if run.has_failed and not run.failed_tests:  # it stopped before the tests, as on a compiler error
        return False
    if run.command == origin.command and run.analysis.directory == origin.analysis.directory:
        return True
    origin_scopes = [scope for scope in origin.check_scopes if scope.is_test]
    return any(scope.includes_test(test, other) for scope in run.check_scopes for other in origin_scopes)
