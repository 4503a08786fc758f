"""Format the state of an unfinished session as lines of the brief."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from backstory.app.brief.session_summary import SessionState
from backstory.core.model_text import format_list, format_paths, quote_identifier, quote_text

if TYPE_CHECKING:
    from backstory.app.brief.open_failures import OpenFailure

_MAX_TESTS_WITH_ERROR = 2
_MAX_TEST_NAMES = 5
_MAX_CORRECTIONS = 5
_MAX_FAILURES = 30


def iter_session_lines(state: SessionState, budget: int, *, include_summary: bool = True) -> Iterator[str]:
    """Yield the lines in order of priority. `budget` is that of the whole brief."""
    item_tokens = max(budget // 10, 25)
    *earlier_requests, request = state.requests
    failures = [
        _format_failure(failure, state, item_tokens) for failure in state.open_failures[:_MAX_FAILURES]
    ]
    corrections = [
        f"The user also said: {quote_text(text, item_tokens * 2 // 3)}"
        for text in state.corrections[:_MAX_CORRECTIONS]
        if text != request
    ]
    follow_up = f", then {quote_text(state.short_prompt, item_tokens // 2)}" if state.short_prompt else ""
    yield f"{'Last asked' if earlier_requests else 'Asked'}: {quote_text(request, item_tokens)}{follow_up}"
    yield from failures[:1]
    if state.edited_files:
        yield f"Edited: {format_paths(state.edited_files, max(item_tokens // 13, 3))}"
    yield from corrections[:1]
    if items := [quote_text(item, item_tokens // 3) for item in state.open_items]:
        yield f"Open in its plan: {format_list(items, max(item_tokens // 15, 2))}"
    yield from failures[1:2]
    yield from _iter_labelled_texts(
        item_tokens * 2 // 3,
        ("First asked", "".join(earlier_requests[:1])),
        ("Cut off while running", _get_unfinished_command(state)),
        ("Stopped by", state.stop_reason),
    )
    yield from _iter_commit_lines(state)
    yield from _iter_labelled_texts(item_tokens, ("Last said", state.get_last_text("assistant")))
    yield from corrections[1:3]
    yield from failures[2:4]
    plan = state.approved_plan
    previous_request = "".join(earlier_requests[1:][-1:])
    yield from _iter_labelled_texts(
        item_tokens * 2 // 3,
        ("Approved plan", "" if plan in (state.first_request, request, previous_request) else plan),
        ("Earlier asked", "" if previous_request in state.corrections else previous_request),
    )
    yield from corrections[3:]
    yield from failures[4:]
    if include_summary:
        summary = state.get_last_text("summary").rpartition("\nSummary:")[2]  # without the host's preamble
        yield from _iter_labelled_texts(item_tokens * 2, ("Its own summary", summary.strip()))


def _iter_labelled_texts(max_tokens: int, *pairs: tuple[str, str]) -> Iterator[str]:
    return (f"{label}: {quote_text(text, max_tokens)}" for label, text in pairs if text)


def _get_unfinished_command(state: SessionState) -> str:
    return "".join(run.command for run in state.command_runs[-1:] if run.call.outcome == "running")


def _iter_commit_lines(state: SessionState) -> Iterator[str]:
    commits = [(index, commit) for index, message in enumerate(state.messages) for commit in message.commits]
    for index, commit in commits[-1:]:
        edits = "with edits since" if index < state.last_edit_index else "with no edit since"
        yield f"Last commit: {quote_identifier(commit.sha[:9])}, {edits}"


def _format_failure(failure: OpenFailure, state: SessionState, item_tokens: int) -> str:
    run = failure.run
    details = [f"exit {run.call.exit}"] if run.call.exit else []
    details += ["not rerun since the last edit"] if run.position < state.last_edit_index else []
    line = f"Still failing: {quote_text(run.command, item_tokens // 2)}"
    line += f" ({', '.join(details)})" if details else ""
    if not failure.tests:
        error = run.format_error(item_tokens)
        return f"{line}: {quote_text(error, item_tokens)}" if error else line
    tests = [quote_identifier(test.name) for test in failure.tests]
    shown_errors = set()
    for index in range(len(tests[:_MAX_TESTS_WITH_ERROR])):
        error = failure.get_test_error(index)
        if error and error not in shown_errors:
            shown_errors.add(error)
            tests[index] += f" {quote_text(error, item_tokens * 2 // (3 + index))}"
    return f"{line}: {format_list(tests, _MAX_TEST_NAMES)}"
