"""Find past sessions that are relevant to a task, and the fixes of similar errors."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from backstory.app.brief.budget import BriefSection
from backstory.app.brief.command_runs import collect_command_runs
from backstory.app.repository_paths import is_repository_path
from backstory.archive.model.local_time import format_local_date
from backstory.archive.model.messages import Message
from backstory.archive.model.results import SearchHit
from backstory.archive.operations.intents.decisions import iter_decisions
from backstory.core.model_text import format_paths, quote_text
from backstory.core.stop_words import remove_stop_terms
from backstory.core.tokenizer import tokenize

if TYPE_CHECKING:
    from backstory.app.scoped_archive import ScopedArchive

_MAX_SESSIONS = 3
_MAX_DECISIONS = 4
_MIN_DECISION_TERMS = 2
_MESSAGES_BEFORE_HIT, _MESSAGES_AROUND_HIT = 10, 90
_MIN_RELATIVE_SCORE = 0.5  # a session below this fraction of the best score matches only common terms
_MIN_TERM_OVERLAP = 0.5  # the fraction of an error's terms that a similar error shares


def build_related_sections(
    archive: ScopedArchive, task: str, errors: Sequence[str], excluded_ids: Collection[str]
) -> list[BriefSection]:
    """`excluded_ids` are the sessions that the brief already includes."""
    omission_hint = "past sessions (backstory search WORDS)"
    fixes = dict(islice(_iter_fixes(archive, [task, *errors[:2]]), _MAX_SESSIONS))
    hits = _search_sessions(archive, task)
    hits = [hit for hit in hits if hit.score >= hits[0].score * _MIN_RELATIVE_SCORE]
    decisions = islice(_iter_decisions(archive, task, hits[:_MAX_SESSIONS]), _MAX_DECISIONS)
    hits = [hit for hit in hits if hit.session_id not in (*excluded_ids, *fixes)]
    session_lines = [f"{_format_origin(hit)}: {quote_text(hit.snippet, 50)}" for hit in hits[:_MAX_SESSIONS]]
    return [
        BriefSection("The user decided, in related sessions:", list(decisions), 0.12, omission_hint),
        BriefSection("What fixed similar errors:", fixes.values(), 0.12, omission_hint),
        BriefSection("Related sessions:", session_lines, 0.12, omission_hint),
    ]


def _search_sessions(archive: ScopedArchive, text: str) -> list[SearchHit]:
    """Return the best hit of each session."""
    best_hits: dict[str, SearchHit] = {}
    for hit in archive.search(text, limit=_MAX_SESSIONS * 3, semantic=False):
        best_hits.setdefault(hit.session_id, hit)
    return list(best_hits.values())


def _iter_decisions(archive: ScopedArchive, task: str, hits: Sequence[SearchHit]) -> Iterator[str]:
    """Yield the approved plans, answers and refusals in those sessions that share terms with `task`."""
    task_terms = set(remove_stop_terms(tokenize(task)))
    scored = []
    for hit in hits:
        for position, message in enumerate(archive.transcript(hit.session_id, agent=hit.agent).messages):
            for text in iter_decisions(message):
                origin = f"[{hit.agent} {hit.session_id}#{position} {format_local_date(message.time)}]"
                scored.append(
                    (len(task_terms.intersection(tokenize(text))), f"{origin} {quote_text(text, 60)}")
                )
    min_count = max(1, min(_MIN_DECISION_TERMS, len(task_terms)))
    return (line for count, line in sorted(scored, key=lambda pair: -pair[0]) if count >= min_count)


def _iter_fixes(archive: ScopedArchive, errors: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each session that fixed one of `errors`."""
    seen_ids = set()
    for error in errors:
        for hit in _search_sessions(archive, error)[:_MAX_SESSIONS]:
            if hit.session_id in seen_ids:
                continue
            start = max(0, hit.position - _MESSAGES_BEFORE_HIT)
            messages = archive.transcript(hit.session_id, start=start, limit=_MESSAGES_AROUND_HIT).messages
            if fix := _describe_fix(messages, error):
                seen_ids.add(hit.session_id)
                yield hit.session_id, f"{_format_origin(hit)} met {fix}"


def _describe_fix(messages: Sequence[Message], error: str) -> str:
    """Describe a command that failed with a similar error and then passed, and the change in between."""
    runs = collect_command_runs(messages)
    for index, failed_run in enumerate(runs):
        if not failed_run.has_failed or failed_run.analysis.is_read_only:
            continue
        passing_run = next((run for run in runs[index:] if run.has_passed and run.covers(failed_run)), None)
        if not passing_run or not _is_similar_error(error, failed_run.format_error(200)):
            continue
        if change := _describe_change(messages[failed_run.position : passing_run.position]):
            answer = next((message.text for message in messages[passing_run.position :] if message.final), "")
            answer_suffix = f" It said: {quote_text(answer, 40)}" if answer else ""
            error_text = quote_text(failed_run.format_error(35), 35)
            return f"{error_text}: {quote_text(failed_run.command, 20)} passed after {change}.{answer_suffix}"
    return ""


def _is_similar_error(first: str, second: str) -> bool:
    first_terms, second_terms = (
        {term for term in tokenize(text) if not term.isdecimal()} for text in (first, second)
    )
    min_shared_count = max(2, _MIN_TERM_OVERLAP * min(len(first_terms), len(second_terms)))
    return len(first_terms & second_terms) >= min_shared_count


def _describe_change(messages: Sequence[Message]) -> str:
    paths = [path for message in messages if message.role == "edit" for path in message.files]
    if paths := list(filter(is_repository_path, dict.fromkeys(paths))):
        return f"editing {format_paths(paths, 3)}"
    runs = [run for run in collect_command_runs(messages) if run.has_passed and not run.analysis.is_read_only]
    return f"running {quote_text(runs[-1].command, 25)}" if runs else ""


def _format_origin(hit: SearchHit) -> str:
    return f"[{hit.agent} {hit.session_id} {hit.date}] {quote_text(hit.title, 25)}"
