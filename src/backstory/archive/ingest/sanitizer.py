"""Prepares a reader's events for storage: redacts them, extracts test results, then truncates them."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.archive.analysis.command_output import analyze_output
from backstory.archive.analysis.shell_command import analyze_command
from backstory.archive.ingest.name_sanitizer import sanitize_name
from backstory.archive.ingest.truncation import truncate_diff, truncate_tool_text
from backstory.archive.model.events import Checkpoint, ContextChange, Event, Usage
from backstory.archive.model.messages import FileEdit, Message
from backstory.archive.storage.message_redaction import redact_messages
from backstory.core.secret_files import is_secret_file
from backstory.core.session_redaction import SessionRedactor

_MAX_BATCH_CHARS = 100_000
_MAX_BATCH_EVENTS = 500
_MAX_OPEN_COMMANDS = 50
_MAX_FAILING_NAMES = 500


class _SanitizerState(Struct):
    reader_state: bytes | None = None
    redactor_state: bytes = b""
    open_commands: dict[str, str] = {}  # by call id
    failing_names: dict[str, None] = {}  # tests and suites that have failed, oldest first


class Sanitizer:
    def __init__(self, state: bytes | None, *, all_output: bool) -> None:
        """`state` is that of a checkpoint from `iter_batches`, which wraps the reader's own."""
        self._state = msgspec.msgpack.decode(state, type=_SanitizerState) if state else _SanitizerState()
        self._all_output = all_output
        self.reader_state = self._state.reader_state
        self.redactor = SessionRedactor(self._state.redactor_state)
        self._initial_value_count = self.redactor.value_count

    @property
    def has_new_secrets(self) -> bool:
        return self.redactor.value_count > self._initial_value_count

    def iter_batches(self, events: Iterable[Event]) -> Iterator[list[Event]]:
        """Yield batches, because one scan of many texts is much faster than many scans."""
        batch: list[Event] = []
        char_count = 0
        for event in events:
            batch.append(event)
            char_count += len(event.text) if type(event) is Message else 0
            if char_count > _MAX_BATCH_CHARS or len(batch) > _MAX_BATCH_EVENTS or type(event) is Checkpoint:
                yield self._sanitize_batch(batch)
                batch, char_count = [], 0
        yield self._sanitize_batch(batch)

    def _sanitize_batch(self, events: list[Event]) -> list[Event]:
        raw_messages = [
            _drop_secret_diffs(event) if event.edits else event for event in events if type(event) is Message
        ]
        messages = iter(
            raw_messages and redact_messages(self.redactor, raw_messages, self._state.open_commands)
        )
        sanitized: list[Event] = []
        for event in events:
            if type(event) is Message:
                event = self._finish_message(next(messages))
            elif type(event) is ContextChange:
                names = ("cwd", "branch", "model", "title")
                event = replace(event, **{name: sanitize_name(getattr(event, name)) for name in names})
                event.title = self.redactor.redact_known(event.title)
            elif type(event) is Usage:
                event.model = sanitize_name(event.model)
            elif type(event) is Checkpoint:
                state = replace(
                    self._state, reader_state=event.state, redactor_state=self.redactor.dump_state()
                )
                event = replace(event, state=msgspec.msgpack.encode(state))
            sanitized.append(event)
        return sanitized

    def _finish_message(self, message: Message) -> Message:
        open_commands = self._state.open_commands
        if message.role in ("command", "shell"):
            open_commands[message.call] = message.text
            _keep_newest(open_commands, _MAX_OPEN_COMMANDS)
        elif message.role == "output":
            self._add_test_results(message, open_commands.get(message.call, ""))
            if message.outcome != "running":
                open_commands.pop(message.call, None)
        elif message.edits:
            message.edits = tuple(map(truncate_diff, message.edits))
        if not self._all_output:
            message.text = truncate_tool_text(message)
        return message

    def _add_test_results(self, output: Message, command: str) -> None:
        analysis, failing_names = analyze_output(output.text), self._state.failing_names
        passed = [name for name in (*analysis.passed_tests, *analysis.passed_suites) if name in failing_names]
        is_failure = output.failed or analysis.reports_failure or bool(analysis.failed_tests)
        if not (is_failure or passed or analysis.reports_success):
            return
        if not output.failed and command and analyze_command(command).is_read_only:
            return  # it printed an old log or source code
        output.passed_tests = tuple(dict.fromkeys(passed))
        if is_failure:
            output.failed_tests, output.error_lines = analysis.failed_tests, analysis.error_lines
        if analysis.reports_failure or analysis.reports_success:
            output.verdict = "failed" if analysis.reports_failure else "passed"
        for test in analysis.failed_tests:
            failing_names |= dict.fromkeys(filter(None, (test.name, test.suite)))
        _keep_newest(failing_names, _MAX_FAILING_NAMES)


def _drop_secret_diffs(message: Message) -> Message:
    message.edits = tuple(replace(edit, diff="") if _is_secret_edit(edit) else edit for edit in message.edits)
    return message


def _is_secret_edit(edit: FileEdit) -> bool:
    return any(is_secret_file(path.replace("\\", "/")) for path in (edit.path, edit.old_path) if path)


def _keep_newest[V](items: dict[str, V], max_count: int) -> None:
    while len(items) > max_count:
        del items[next(iter(items))]
