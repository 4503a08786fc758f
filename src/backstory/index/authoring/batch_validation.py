"""Validate a whole batch of proposed changes, so that one reply holds every finding."""

import re

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact
from backstory.core.text import strip_control_characters, truncate_line
from backstory.index.authoring.candidates import SHORT_HASH_CHARS
from backstory.index.authoring.requests import EntryProposal
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.entry import get_domain, is_table_key, parse_entry, split_key, to_object_ref
from backstory.index.formats.entry_validation import RuleViolation, validate_entry
from backstory.index.formats.paths import CODE_FILE, DATABASE_FILE, parse_key
from backstory.index.storage.loader import RepositoryIndex
from backstory.index.verification.drift import DriftScan

# Editing the entry text cannot fix these.
STOPPING_RULE_CODES = ("source_changed", "evidence_changed", "evidence_not_accepted", "volume_read_only")

_REPAIR_ACTIONS = {
    "source_changed": "Read the file again; aoci_maintain gives its new hash.",
    "evidence_changed": "Call aoci_maintain for the accepted evidence.",
    "evidence_not_accepted": "A person must accept the schema evidence first.",
    "volume_read_only": "Enable the volume in aoci.txt.",
    "entry_holds_secret": "Describe the secret without quoting it.",
    "not_in_scope": "Leave this object out.",
    "entry_not_orphan": "Leave it out: only the entry of a deleted file or table can be removed.",
}


class BatchFinding(Struct):
    candidate_index: int
    path: str
    canonical_object_identity: str
    domain: str
    field: str
    rule_code: str
    expected: str
    actual: str
    cause: str
    safe_repair_action: str


class BatchValidator:
    """`lines` collects the lines to store, with None for a removal."""

    def __init__(self, index: RepositoryIndex, drift_scan: DriftScan, tables: TableEntries) -> None:
        self.index, self.drift_scan, self.tables = index, drift_scan, tables
        self.lines: dict[str, str | None] = {}
        self.findings: list[BatchFinding] = []
        self.warnings: list[str] = []
        self._skipped_paths = set(drift_scan.drift.skipped)

    def add_proposal(self, item_number: int, proposal: EntryProposal) -> None:
        key = self._parse_unique_key(item_number, proposal.path or proposal.object_ref)
        if key is None:
            return
        violation = (
            self._validate_table(key, proposal) if is_table_key(key) else self._validate_file(key, proposal)
        )
        self._add_findings(item_number, key, [violation] if violation else [])
        stored_line = self.index.get_line(self.drift_scan.drift.renamed.get(key, key))
        line = _strip_code_fence(proposal.new_entry) or (stored_line if proposal.confirm else None)
        if not line:
            expected = "new_entry, or confirm:true for an existing entry"
            self._add_findings(
                item_number, key, [RuleViolation("new_entry", "fras_structure_invalid", expected, "neither")]
            )
            return
        self.lines[key] = line
        self._add_findings(item_number, key, self._validate_line(key, line, stored_line))

    def add_removal(self, item_number: int, name: str) -> None:
        key = self._parse_unique_key(item_number, name)
        if key is None or self.index.get_line(key) is None:  # a replay is harmless
            return
        drift = self.drift_scan.drift
        if key in (self.tables.get_drift().orphan if is_table_key(key) else drift.orphan):
            self.lines[key] = None
        elif key not in drift.renamed.values():  # this write moves that entry anyway
            self._add_findings(
                item_number, key, [RuleViolation("path", "entry_not_orphan", "an orphan", "a live entry")]
            )

    def _parse_unique_key(self, item_number: int, name: str) -> str | None:
        try:
            key = parse_key(name)
        except BackstoryError:
            violation = RuleViolation("path", "path_unsafe", "a relative path or a table reference", name)
        else:
            if key not in self.lines:
                return key
            violation = RuleViolation("path", "duplicate_target", "each object once", name)
        self._add_findings(item_number, strip_control_characters(name), [violation])
        return None

    def _validate_file(self, path: str, proposal: EntryProposal) -> RuleViolation | None:
        if CODE_FILE not in self.index.manifest.enabled:
            return RuleViolation("path", "volume_read_only", "an enabled code volume", "none")
        source = self.drift_scan.files.get(path)
        if source is None:
            state = "observed only" if path in self.drift_scan.observed else "absent, ignored or excluded"
            is_deleted = path in self.drift_scan.drift.orphan and not (self.index.root / path).exists()
            return RuleViolation(
                "path", "source_changed" if is_deleted else "not_in_scope", "a file in scope", state
            )
        if path in self._skipped_paths or not source.sha256:
            reason = source.skip_reason or "a name that the index cannot store"
            return RuleViolation("path", "not_in_scope", "a text file", reason)
        return _validate_source_hash(proposal, "source_changed", source.sha256, source.normalized)

    def _validate_table(self, ref: str, proposal: EntryProposal) -> RuleViolation | None:
        state = self.tables.states.get(ref)
        if state is None or not state.writable:
            reason = state.next_step if state else "no accepted evidence names this table"
            return RuleViolation("object_ref", "evidence_not_accepted", "accepted evidence", reason)
        if not self.tables.is_enabled:
            return RuleViolation("object_ref", "volume_read_only", "an enabled database volume", "none")
        # An up-to-date entry may be edited against the hash of its volume.
        volume_hash = self.index.get_file_hash(DATABASE_FILE) if state.state == "cognition_current" else ""
        return _validate_source_hash(proposal, "evidence_changed", state.source_sha256, volume_hash)

    def _validate_line(self, key: str, line: str, stored_line: str | None) -> list[RuleViolation]:
        old_entry = parse_entry(stored_line) if stored_line else None
        dictionary = self.index.dictionaries[get_domain(key)]
        allowed_names = {
            self.index.get_volume(key).split_key(key)[1],
            split_key(key)[1],
            *([old_entry.name] if old_entry else []),
        }
        violations = list(
            validate_entry(line, allowed_names, old_entry, dictionary, self.index.settings.cognition_budget)
        )
        if line == stored_line:  # an existing entry over the size limits may be confirmed unchanged
            violations = [violation for violation in violations if violation.field in ("entry", "tag")]
        source, entry = self.drift_scan.files.get(key), parse_entry(line)
        if source and entry and (warning := dictionary.get_size_warning(entry.tag, source.line_count)):
            self.warnings.append(f"{key}: {warning}")
        return violations

    def _add_findings(self, item_number: int, key: str, violations: list[RuleViolation]) -> None:
        for field, rule, expected, actual in violations:
            self.findings.append(
                BatchFinding(
                    candidate_index=item_number,
                    path=key,
                    canonical_object_identity=to_object_ref(key),
                    domain=get_domain(key),
                    field=field,
                    rule_code=rule,
                    expected=expected,
                    actual=truncate_line(redact(strip_control_characters(actual)), 240),
                    cause=re.sub("^fras_(._)?", "", rule).replace("_", " "),
                    safe_repair_action=_REPAIR_ACTIONS.get(rule, f"Correct {field}."),
                )
            )


def _validate_source_hash(proposal: EntryProposal, rule: str, *current_hashes: str) -> RuleViolation | None:
    given_hash = (proposal.source_sha256 or proposal.candidate_id).strip().lower()
    if not re.fullmatch(f"[0-9a-f]{{{SHORT_HASH_CHARS},64}}", given_hash):
        return RuleViolation(
            "source_sha256", "source_sha256_invalid", "source_sha256 or candidate_id", given_hash or "neither"
        )
    if any(current_hash.startswith(given_hash) for current_hash in current_hashes):
        return None
    return RuleViolation("source_sha256", rule, "the hash of the present source", given_hash)


def _strip_code_fence(text: str) -> str:
    text = text.strip().lstrip("\ufeff")
    if text.startswith("```") and text.endswith("```"):
        text = re.sub(r"\A[\w-]*\r?\n", "", text.strip("`"))
    elif text.startswith("`") and text.endswith("`"):
        text = text[1:-1]
    return text.strip()
