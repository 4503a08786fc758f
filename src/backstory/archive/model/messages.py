"""One step of a conversation: the unit that readers emit, chunks store and transcripts return."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backstory.archive.analysis.results import FailedTest

FORGOTTEN_TEXT = "[forgotten]"  # replaces the text of a message that `forget` removed

Role = Literal[
    "user",  # the user's own words, and nothing else
    "delegation",  # the task that a parent agent gave to a sub-agent
    "assistant",  # visible text; `final` if the agent ended its turn with it
    "reasoning",
    "summary",  # what the host wrote when it compacted the conversation
    "plan",  # a checklist of `- [ ] item` and `- [x] item` lines, or a Markdown plan if it has a subtype
    "command",  # a shell command that the model ran
    "shell",  # a shell command that the user typed
    "output",  # what the `command` or `shell` with the same `call` printed, and its `exit`
    "edit",  # a successful change to `files`
    "tool",  # any other call, as `Name argument`
    "result",  # what the `tool` with the same `call` returned, or why an edit `failed`
    "interrupt",  # the user stopped the turn
]
Subtype = Literal[
    "",
    "refusal",  # user: instructions typed when refusing a tool call
    "approval",  # user: a note typed when approving a tool call
    "answer",  # user: answers to the agent's questions
    "command",  # user: a custom slash command
    "goal",  # user: a goal set through the host
    "proposed",  # plan
    "approved",  # plan
]
Outcome = Literal["", "passed", "failed", "refused", "interrupted", "running"]  # empty if unknown
Verdict = Literal["", "passed", "failed"]


class FileEdit(Struct, frozen=True, omit_defaults=True, gc=False):
    path: str
    operation: Literal["create", "update", "delete", "rename"] = "update"
    diff: str = ""  # unified hunks without file headers; empty if the content is unknown or secret
    old_path: str = ""
    truncated: bool = False
    omitted_line_hashes: tuple[int, ...] = ()  # CRC-32 of each stripped added line that truncation removed


class Commit(Struct, frozen=True, omit_defaults=True, gc=False):
    sha: str  # may be abbreviated
    branch: str = ""


class Message(Struct, omit_defaults=True, gc=False):
    role: Role
    text: str
    time: str  # UTC, as 2027-01-02T16:52:50.123Z or without the fraction; empty if the log has none
    key: str = ""  # the host's id for the record, the same in every copy of it (a fork, a re-read)
    call: str = ""
    exit: int | None = None
    failed: bool = False
    final: bool = False
    files: tuple[str, ...] = ()  # as the host gave them; once stored, relative to the repository if in it
    hidden: bool = False  # rewound
    tool: str = ""  # the host's name for the tool
    outcome: Outcome = ""  # as the host reported it
    duration_ms: int | None = None
    subtype: Subtype = ""
    edits: tuple[FileEdit, ...] = ()
    verdict: Verdict = ""  # as a test runner, compiler or linter printed it; a pipe can hide the exit status
    failed_tests: tuple[FailedTest, ...] = ()
    error_lines: tuple[str, ...] = ()
    passed_tests: tuple[str, ...] = ()  # tests and suites that pass here and failed earlier in the session
    commits: tuple[Commit, ...] = ()
    pull_requests: tuple[str, ...] = ()  # URLs
    source_session: str = ""  # of an approved plan: the session that wrote it

    def get_texts(self) -> list[str]:
        """Return `text`, followed by every other non-empty free-text value."""
        if not self._has_text_collections():
            return [self.text, self.tool] if self.tool else [self.text]
        texts: list[str] = []

        def collect_text(text: str) -> str:
            texts.append(text)
            return text

        self.map_texts(collect_text)
        return texts

    def map_texts(self, function: Callable[[str], str]) -> Message:
        """Return a copy with `function` applied to each value of `get_texts`, in that order."""

        def convert(text: str) -> str:
            return text and function(text)

        copy = replace(self, text=function(self.text), tool=convert(self.tool))
        if not self._has_text_collections():
            return copy
        copy.source_session = convert(self.source_session)
        for name in ("files", "error_lines", "passed_tests", "pull_requests"):
            if texts := getattr(self, name):
                setattr(copy, name, tuple(map(convert, texts)))
        if self.edits:
            copy.edits = tuple(
                replace(
                    edit, path=convert(edit.path), diff=convert(edit.diff), old_path=convert(edit.old_path)
                )
                for edit in self.edits
            )
        if self.failed_tests:
            copy.failed_tests = tuple(
                replace(test, name=convert(test.name), suite=convert(test.suite), error=convert(test.error))
                for test in self.failed_tests
            )
        if self.commits:
            copy.commits = tuple(
                Commit(convert(commit.sha), convert(commit.branch)) for commit in self.commits
            )
        return copy

    def _has_text_collections(self) -> bool:
        """False for most messages, which then take a faster path."""
        test_results = self.failed_tests or self.error_lines or self.passed_tests
        return bool(
            self.files
            or self.edits
            or test_results
            or self.commits
            or self.pull_requests
            or self.source_session
        )
