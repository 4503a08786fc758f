"""`portability status`: whether the shared records are safe to commit and to merge."""

from pathlib import Path

from msgspec import Struct

from backstory.continuity.portability.compaction import (
    CompactionReport,
    InvalidRow,
    SecretFinding,
    compact_records,
)
from backstory.continuity.portability.configure import list_tracked_records
from backstory.continuity.storage import json_parsing, layout, policy, privacy
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.storage.store import RecordStore
from backstory.core.errors import BackstoryError
from backstory.core.git import run_git
from backstory.core.redaction import redact
from backstory.core.text import format_count


class PolicySyncStatus(Struct):
    state_in_sync: bool
    gitignore_in_sync: bool
    gitattributes_in_sync: bool
    drift: list[str]


class SecretScan(Struct):
    status: str
    findings_count: int
    redacted_fields_count: int
    files: list[str]
    findings: list[SecretFinding]


class PortabilityStatus(Struct, kw_only=True):
    status: str = "ok"
    enabled: bool
    awaits_consent: bool  # sharing is enabled, but this clone's user has not agreed
    mode: str
    policy_version: int = policy.VERSION
    profile: str
    state_path: str = f"{layout.RECORDS_DIRECTORY}/{layout.POLICY}"
    gitattributes_path: str = ".gitattributes"
    gitattributes_present: bool
    portable_patterns: list[str]
    local_only_patterns: list[str]
    merge_policy: Fields
    sync: PolicySyncStatus
    jsonl_compaction: CompactionReport
    invalid_rows: list[InvalidRow]
    secret_scan: SecretScan
    legacy_snapshot_risks: list[str]
    tracked_snapshot_risks: list[str]
    hiding_rules: list[str]  # ignore rules that override the allowlist, as FILE:LINE:PATTERN
    warnings: list[str] = []
    recommendations: list[str] = []


def get_portability_status(root: Path) -> PortabilityStatus:
    store, compaction, shared_policy = (
        RecordStore(root, for_maintenance=True),
        compact_records(root),
        policy.build_policy(True),
    )
    invalid_rows = [row for file in compaction.files for row in file.invalid]
    secret_findings = [finding for file in compaction.files for finding in file.secret_findings]
    for name in store.primary_directory.list_files(
        *(pattern for pattern in layout.PORTABLE if pattern.endswith(".json"))
    ):
        path, data = redact(f"{layout.RECORDS_DIRECTORY}/{name}"), store.primary_directory.read(name)
        if json_parsing.parse_document(data) is None:
            invalid_rows.append(_describe_invalid_document(path, data))
    snapshots, portable_patterns = (
        layout.to_repository_paths(*layout.SNAPSHOTS),
        policy.load_policy(root).get("portable_patterns"),
    )
    tracked_paths = list_tracked_records(root)
    report = PortabilityStatus(
        enabled=store.portable,
        awaits_consent=store.awaits_consent,
        mode=policy.get_mode_name(store.portable),
        profile=policy.PROFILE if store.portable else "",
        gitattributes_present=(root / ".gitattributes").is_file(),
        portable_patterns=shared_policy["portable_patterns"],
        local_only_patterns=shared_policy["local_only_patterns"],
        merge_policy=shared_policy["merge_policy"],
        sync=_check_policy_sync(root),
        jsonl_compaction=compaction,
        invalid_rows=invalid_rows,
        secret_scan=SecretScan(
            "warning" if secret_findings else "ok",
            len(secret_findings),
            len({(finding.path, finding.line, finding.field) for finding in secret_findings}),
            sorted({finding.path for finding in secret_findings}),
            secret_findings,
        ),
        legacy_snapshot_risks=[
            path for path in snapshots if isinstance(portable_patterns, list) and path in portable_patterns
        ],
        tracked_snapshot_risks=[path for path in snapshots if path in tracked_paths],
        hiding_rules=_find_overriding_ignore_rules(root) if store.portable and store.checkout else [],
    )
    _add_recommendations(report)
    return report


def _check_policy_sync(root: Path) -> PolicySyncStatus:
    portable = policy.get_sharing_choice(root)
    if portable is None:
        return PolicySyncStatus(True, True, True, [])
    ignore, attributes = (_read_rules(root, name) for name in (".gitignore", ".gitattributes"))
    # A clone of a local-only repository has the block and no policy, and --no-gitignore leaves the reverse.
    checks = {
        "portability_state": policy.is_policy_in_sync(root, portable)
        or not (portable or policy.load_policy(root)),
        "gitignore": policy.are_rules_equal(ignore, policy.build_ignore_rules(portable))
        or not (portable or ignore),
        "gitattributes": policy.are_rules_equal(attributes, policy.build_attribute_rules(portable)),
    }
    state, gitignore, gitattributes = checks.values()
    return PolicySyncStatus(
        state, gitignore, gitattributes, [name for name, is_in_sync in checks.items() if not is_in_sync]
    )


def _read_rules(root: Path, name: str) -> str | None:
    try:
        return policy.BLOCKS[name].read_body(root / name)
    except BackstoryError as error:  # unpaired markers count as drift
        return error.cause


def _find_overriding_ignore_rules(root: Path) -> list[str]:
    """Find rules that ignore shared records, such as a `*.jsonl` below the managed block."""
    sample_paths = "\0".join(
        name.replace("*", "any") for name in layout.to_repository_paths(*layout.PORTABLE)
    )
    output = run_git(
        root,
        "check-ignore",
        "--no-index",
        "-vz",
        "--stdin",
        stdin=sample_paths.encode(),
        allowed_codes=(0, 1),
    )
    fields = output.decode(errors="replace").split("\0")
    [guard_path] = layout.to_repository_paths(layout.PRIVACY_GUARD)
    rules = zip(fields[::4], fields[1::4], fields[2::4], strict=False)
    return sorted({":".join(rule) for rule in rules if not rule[2].startswith("!") and rule[0] != guard_path})


def _describe_invalid_document(path: str, data: bytes) -> InvalidRow:
    marker_line_numbers = [
        number for number, line in enumerate(data.split(b"\n"), 1) if json_parsing.is_conflict_marker(line)
    ]
    return (
        InvalidRow(path, marker_line_numbers[0], "a conflict marker")
        if marker_line_numbers
        else InvalidRow(path, 1, "not JSON")
    )


def _add_recommendations(report: PortabilityStatus) -> None:
    drift, snapshots = report.sync.drift, report.tracked_snapshot_risks
    checks = [
        (drift, f"Out of sync with the policy: {', '.join(drift)}.", "Run `backstory init`."),
        (
            report.hiding_rules and not drift,
            f"Git ignores shared records, by {', '.join(report.hiding_rules)}.",
            "Move that rule above the AICTX block in .gitignore.",
        ),
        (
            report.invalid_rows,
            f"{format_count(len(report.invalid_rows), 'invalid row')}.",
            "Run `backstory repair`.",
        ),
        (
            report.secret_scan.findings,
            f"{format_count(report.secret_scan.findings_count, 'secret')} in the records.",
            "Run `backstory portability compact --apply`, and revoke any secret that was committed.",
        ),
        (snapshots, "Git tracks local snapshots.", f"Run `git rm --cached {' '.join(snapshots)}`."),
    ]
    for has_problem, warning, recommendation in checks:
        if has_problem:
            report.status = "warning"
            report.warnings.append(warning)
            report.recommendations.append(recommendation)
    if report.jsonl_compaction.duplicates_removed and not report.secret_scan.findings:
        report.recommendations.append("`backstory portability compact --apply` removes duplicate rows.")
    if report.awaits_consent:
        report.recommendations.append(privacy.CONSENT_HINT)
