"""Facts extracted from a shell command and from its output."""

from typing import Literal

from msgspec import Struct


class FailedTest(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    suite: str = ""  # Go package, test file or Java class
    error: str = ""  # the assertion, exception or panic line


class OutputAnalysis(Struct, frozen=True, gc=False):
    """`passed_tests` and `passed_suites` are spelled like `FailedTest.name` and `FailedTest.suite`."""

    failed_tests: tuple[FailedTest, ...] = ()
    passed_tests: tuple[str, ...] = ()
    passed_suites: tuple[str, ...] = ()
    error_lines: tuple[str, ...] = ()
    reports_failure: bool = False  # independent of the exit status, which a pipe hides
    reports_success: bool = False  # a test runner's summary, with no failure anywhere


class FileWrite(Struct, frozen=True, gc=False):
    path: str  # relative to the directory in which the shell started, or absolute
    operation: Literal["create", "update", "delete"] = "update"
    content: str = ""  # from a here-document: the whole file for "create", the appended text for "update"


class CommandAnalysis(Struct, frozen=True, gc=False):
    relevant_part: str = ""
    file_writes: tuple[FileWrite, ...] = ()
    invocations: tuple[tuple[str, ...], ...] = ()  # the argv of each simple command, without launchers
    directory: str = ""  # the target of a leading `cd`
    is_read_only: bool = False
    is_check: bool = False  # runs tests, a compiler or a linter
    is_test: bool = False

    @property
    def written_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(write.path for write in self.file_writes))
