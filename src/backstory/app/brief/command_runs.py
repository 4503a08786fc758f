"""The shell commands that a session ran, each with its outcome."""

import re
from collections.abc import Sequence
from functools import cached_property

from backstory.app.brief.check_scope import CheckScope, parse_check_scope
from backstory.archive.analysis.programs import is_check_program, is_shell_state_program
from backstory.archive.analysis.results import CommandAnalysis
from backstory.archive.analysis.shell_command import analyze_command
from backstory.archive.model.messages import Message
from backstory.archive.model.tool_calls import ToolCall, pair_calls
from backstory.core.budget import count_tokens

_FALLBACK_LINE_COUNT = 3
_FAILURE_WORD_PATTERN = r"(?i)\b(?:error|fail(?:ed)?|fatal|denied|not found|no such)\b"


class CommandRun:
    def __init__(self, call: ToolCall) -> None:
        self.call = call
        self.position = call.index  # within the messages that were read
        self.failed_tests = [test for result in call.results for test in result.failed_tests]
        self.error_lines = [line for result in call.results for line in result.error_lines]
        self.passed_tests = {name for result in call.results for name in result.passed_tests}

    @cached_property
    def analysis(self) -> CommandAnalysis:
        return analyze_command(self.call.call.text)

    @property
    def command(self) -> str:
        """The part of the command line that does the work, on one line."""
        return self.analysis.relevant_part

    @cached_property
    def check_scopes(self) -> list[CheckScope]:
        invocations = filter(is_check_program, self.analysis.invocations)
        return [parse_check_scope(argv, self.analysis.directory) for argv in invocations]

    @cached_property
    def programs(self) -> set[tuple[str, ...]]:
        """The program and first operand of each invocation, such as `git push`."""
        return {
            (argv[0], *[word for word in argv[1:] if not word.startswith("-")][:1])
            for argv in self.analysis.invocations
            if not is_shell_state_program(argv)
        }

    @property
    def has_finished(self) -> bool:
        return self.call.outcome not in ("running", "refused", "interrupted")

    @cached_property
    def has_failed(self) -> bool:
        """A pipeline's exit status is its last program's, and a search without a match exits with 1."""
        if not self.has_finished:
            return False
        if any(result.verdict == "failed" for result in self.call.results[-1:]) and self.analysis.is_check:
            return True
        if self.call.outcome != "failed":
            return bool(self.failed_tests) and not self.analysis.is_read_only
        is_search = self.analysis.is_read_only or any(argv[0] in ("grep", "rg") for argv in self.programs)
        return not (is_search and self.call.exit == 1 and not self.call.output.strip())

    @property
    def has_passed(self) -> bool:
        return self.has_finished and not self.has_failed

    def covers(self, earlier: CommandRun) -> bool:
        """Return whether this run repeats all that `earlier` ran."""
        if not earlier.check_scopes:
            return earlier.command == self.command
        return all(any(scope.covers(other) for scope in self.check_scopes) for other in earlier.check_scopes)

    def format_error(self, max_tokens: int) -> str:
        """Join the first error lines that fit. Without any, use the end of the output."""
        lines = list(self.error_lines)
        if not lines:
            lines = [line.strip() for line in self.call.output.split("\n") if re.search(r"\w", line)]
            failure_lines = [line for line in lines if re.search(_FAILURE_WORD_PATTERN, line)]
            lines = list(dict.fromkeys(failure_lines or lines))[-_FALLBACK_LINE_COUNT:]
        while len(lines) > 1 and count_tokens(" | ".join(lines)) > max_tokens:
            lines.pop()
        return " | ".join(lines)


def collect_command_runs(messages: Sequence[Message]) -> list[CommandRun]:
    """Return the commands that the model or the user ran, in order."""
    return [CommandRun(call) for call in pair_calls(messages) if call.call.role in ("command", "shell")]
