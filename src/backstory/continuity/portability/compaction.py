"""Remove duplicate rows and secrets from the logs. Distinct rows are never dropped."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import batched
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.continuity.storage import json_parsing, layout
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.encoding import encode_document, encode_row, is_sanitized, redact_fields
from backstory.continuity.storage.json_parsing import Fields, ParsedLine
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.event_log import TaskEventLog, get_task_id, load_task_logs
from backstory.core.redaction import find_secret_kinds, redact

_BATCH_ROWS = 256
_encode_canonical = msgspec.json.Encoder(order="sorted").encode


class SecretFinding(Struct):
    """The location and kind of a secret, without its value."""

    path: str
    line: int | None
    field: str
    kind: str
    action: str = "redact"


class InvalidRow(Struct):
    path: str
    line: int
    reason: str


class CompactionTotals(Struct, kw_only=True):
    changed: bool = False
    would_change: bool = False
    duplicates_removed: int = 0
    rows_truncated: int = 0  # aictx's key; always 0
    invalid_rows: int = 0
    blocked_by_invalid_rows: bool = False
    secret_redactions: int = 0


class FileCompactionReport(CompactionTotals, kw_only=True):
    path: str
    rows_before: int = 0
    rows_after: int = 0
    invalid: list[InvalidRow] = []
    secret_findings: list[SecretFinding] = []


class CompactionReport(CompactionTotals, kw_only=True):
    applied: bool
    fragments_folded: int
    secret_findings: int
    files: list[FileCompactionReport]


def compact_records(root: Path, *, apply: bool = False) -> CompactionReport:
    store = RecordStore(root, for_maintenance=True)
    with (
        store.write_lock()
        if apply and store.primary_directory.list_files(*layout.PORTABLE)
        else nullcontext()
    ):
        folded_count = (
            _fold_fragments(store) if apply and store.portable and not store.writes_fragments else 0
        )
        tasks_to_rename = find_tasks_with_secret_names(store)
        file_reports = redact_views(store, tasks_to_rename, apply=apply)
        log_names = [
            name
            for name in store.primary_directory.list_files(*layout.ALL_LOGS)
            if name.replace(layout.TASK_LOG_SUFFIX, ".json") not in tasks_to_rename
        ]
        file_reports += [compact_log(store.primary_directory, name, apply=apply) for name in log_names]
        if apply:
            for backup_directory in store.backup_directories:
                for name in backup_directory.list_files(*layout.ALL_LOGS):
                    compact_log(backup_directory, name, apply=True)
    result = CompactionReport(
        applied=apply,
        fragments_folded=folded_count,
        secret_findings=sum(len(report.secret_findings) for report in file_reports),
        files=file_reports,
    )
    for field in msgspec.structs.fields(CompactionTotals):
        setattr(result, field.name, field.type(sum(getattr(file, field.name) for file in file_reports)))
    return result


def _fold_fragments(store: RecordStore) -> int:
    """Move the rows of merged branches into the logs, where aictx reads them. Return the number of files."""
    directory, fragment_count = store.primary_directory, 0
    for log_name, fragment_names in directory.fragments.items():
        if log_name == layout.REVIEWS:
            continue
        for fragment_name in fragment_names:
            directory.copy_missing(directory, log_name, fragment_name)
            directory.delete(fragment_name)
            fragment_count += 1
        if (task_id := get_task_id(log_name)) and (task_log := TaskEventLog(store, task_id)).events:
            task_log.save()
    return fragment_count


@json_parsing.pause_garbage_collector()
def compact_log(directory: RecordDirectory, name: str, *, apply: bool) -> FileCompactionReport:
    """Compact the log `name`. A file with an invalid row is reported and left unchanged."""
    report = FileCompactionReport(path=f"{layout.RECORDS_DIRECTORY}/{name}")
    lines = list(json_parsing.parse_lines(directory.read(name)))
    report.invalid = [InvalidRow(report.path, line.number, line.error) for line in lines if line.error]
    rows = redact_lines(lines)
    lines_by_content: dict[bytes, list[bytes]] = {}
    for line, row, redacted_row in rows:
        if redacted_row is not row:
            report.secret_findings += find_secrets(report.path, line.number, row)
        lines_by_content.setdefault(_encode_canonical(redacted_row), []).append(
            line.data if redacted_row is row else encode_row(redacted_row)
        )
    report.rows_before, report.invalid_rows = len(rows), len(report.invalid)
    report.blocked_by_invalid_rows = bool(report.invalid)
    report.rows_after = len(rows) if report.invalid else len(lines_by_content)
    if not report.invalid:
        report.duplicates_removed = len(rows) - len(lines_by_content)
        report.secret_redactions = len({(finding.line, finding.field) for finding in report.secret_findings})
        report.would_change = bool(report.duplicates_removed or report.secret_findings)
    if apply and report.would_change:
        directory.replace(
            name,
            b"".join(
                build_surviving_line(duplicate_lines) + b"\n" for duplicate_lines in lines_by_content.values()
            ),
        )
        report.changed = True
    return report


def find_tasks_with_secret_names(store: RecordStore) -> dict[str, TaskEventLog]:
    """Map each view file name that contains a secret to its task log."""
    return {task_log.view_name: task_log for task_log in load_task_logs(store) if task_log.has_secret_in_name}


def redact_views(
    store: RecordStore, tasks_to_rename: dict[str, TaskEventLog], *, apply: bool
) -> list[FileCompactionReport]:
    """Return a report for each `.json` record that contains a secret, and redact it if `apply`."""
    reports = []
    for name in store.primary_directory.list_files(*layout.VIEWS):
        task_log, data = tasks_to_rename.get(name), store.primary_directory.read(name)
        documents = json_parsing.parse_documents(data)
        if not task_log and is_sanitized(documents):
            continue
        path = redact(
            f"{layout.RECORDS_DIRECTORY}/{layout.TASKS}/{task_log.task_id}.json"
            if task_log
            else f"{layout.RECORDS_DIRECTORY}/{name}"
        )
        secret_findings = [SecretFinding(path, None, "(file name)", "secret")] if task_log else []
        secret_findings += [finding for fields in documents for finding in find_secrets(path, None, fields)]
        if not secret_findings:
            continue
        document = json_parsing.parse_document(data)
        report = FileCompactionReport(
            path=path, secret_findings=secret_findings, blocked_by_invalid_rows=document is None
        )
        reports.append(report)
        if document is not None:
            report.would_change, report.changed = True, apply
            report.secret_redactions = len({finding.field for finding in secret_findings})
            if apply and task_log:
                task_log.save()
            elif apply:
                store.primary_directory.replace(name, encode_document(redact_fields(document)))
    return reports


def build_surviving_line(duplicate_lines: list[bytes]) -> bytes:
    """Return the line that replaces `duplicate_lines`.

    If two clones each deleted a different duplicate, a merge would delete both. The surviving line therefore
    has an extra space after its opening brace, which makes it an addition that every merge keeps.
    """
    if len(duplicate_lines) == 1:
        return duplicate_lines[0]
    space_count = max(len(line) - 1 - len(line[1:].lstrip(b" ")) for line in duplicate_lines)
    return b"{" + b" " * (space_count + 1) + duplicate_lines[0][1:].lstrip(b" ")


def index_distinct_rows(data: bytes) -> dict[bytes, Fields]:
    """Map the canonical encoding of each distinct redacted row of a log to that row."""
    return {
        _encode_canonical(redacted_row): redacted_row
        for _, _, redacted_row in redact_lines(list(json_parsing.parse_lines(data)))
    }


def redact_lines(lines: list[ParsedLine]) -> list[tuple[ParsedLine, Fields, Fields]]:
    """Return each row with its line and its redacted copy, which is the same object for a clean row."""
    results = []
    for batch in batched(((line, row) for line in lines for row in line.rows), _BATCH_ROWS, strict=False):
        is_clean = is_sanitized([row for _, row in batch])
        for line, row in batch:
            redacted_row = row if is_clean or is_sanitized([row]) else redact_fields(row)
            results.append((line, row, row if redacted_row == row else redacted_row))
    return results


def find_secrets(path: str, line: int | None, fields: Fields) -> list[SecretFinding]:
    redacted_row = redact_fields(fields)
    return [
        SecretFinding(path, line, key if key in redacted_row else "(name)", kind)
        for key, value in fields.items()
        if key not in redacted_row or redacted_row[key] != value
        for kind in [kind for text in _iter_strings(value) for kind in find_secret_kinds(text)] or ["secret"]
    ]


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _iter_strings(item)
