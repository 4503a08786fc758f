"""The operations on a repository index, shared by the command line, MCP and Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backstory.core.errors import BackstoryError
from backstory.index.formats.paths import MANIFEST_FILE, META_FILE, find_index_root, parse_key

if TYPE_CHECKING:
    from backstory.index.authoring.create import ScanResult
    from backstory.index.authoring.maintain import MaintenanceResult
    from backstory.index.authoring.refresh import RefreshResult
    from backstory.index.authoring.requests import (
        Attestation,
        DeliveryConfirmation,
        EntryProposal,
        MaintenanceIntent,
        RootOverview,
    )
    from backstory.index.authoring.update import UpdateResult
    from backstory.index.locate.results import FileHit, MapRefresh, MapStatus
    from backstory.index.lookup.entries import ResolvedEntry
    from backstory.index.retrieval.attestation import AttestationGrade
    from backstory.index.retrieval.full_overview import OverviewPage
    from backstory.index.retrieval.ranked_overview import RankedOverview
    from backstory.index.retrieval.search import EntryMatches
    from backstory.index.retrieval.status import IndexStatus
    from backstory.index.verification.verify import VerificationResult

DEFAULT_OVERVIEW_TOKENS = 2000

_MAX_LOOKUPS = 200
_MAX_DIRECTORY_ENTRIES = 50


class EntryLookup(NamedTuple):
    """`entries` has None for a key without an entry. `omitted_count` is the rest of a large directory."""

    entries: dict[str, ResolvedEntry | None]
    omitted_count: int


class IndexHeader(NamedTuple):
    manifest_sha256: str
    meta_sha256: str
    meta_text: str


class IndexService:
    """The index nearest to `start`. Each method imports its implementation on first use."""

    def __init__(self, start: str | Path = ".") -> None:
        self.root = find_index_root(start)

    # Files for a task

    def locate_files(self, text: str, limit: int = 10) -> list[FileHit]:
        from backstory.index.locate.service import locate_files

        return locate_files(self.root, text, limit)

    def get_map_status(self) -> MapStatus:
        from backstory.index.locate.refresh import get_map_status

        return get_map_status(self.root)

    def refresh_map(self, *, full: bool = False) -> MapRefresh:
        from backstory.index.locate.refresh import refresh_map

        return refresh_map(self.root, full=full)

    # Reading

    def get_ranked_overview(
        self, task: str = "", budget: int | None = None, scope: str = "all"
    ) -> RankedOverview:
        from backstory.index.retrieval.ranked_overview import build_ranked_overview

        return build_ranked_overview(self.root, task, budget or DEFAULT_OVERVIEW_TOKENS, scope)

    def get_full_overview(self, scope: str = "all") -> RankedOverview:
        from backstory.index.retrieval.ranked_overview import build_full_overview

        return build_full_overview(self.root, scope)

    def get_overview_page(self, scope: str = "", cursor: str = "") -> OverviewPage:
        from backstory.index.retrieval.full_overview import get_overview_page

        return get_overview_page(self.root, scope, cursor)

    def grade_attestation(
        self, scope: str, attestation: Attestation | None, confirmation: DeliveryConfirmation | None
    ) -> AttestationGrade:
        from backstory.index.retrieval.attestation import grade_attestation

        return grade_attestation(self.root, scope, attestation, confirmation)

    def find_entry(self, name: str) -> ResolvedEntry | None:
        from backstory.index.lookup.entries import find_entry

        return find_entry(self.root, parse_key(name))

    def look_up_entries(self, names: Sequence[str], directory: str | None = None) -> EntryLookup:
        """Return the entries of `names`, then the most important ones under `directory`."""
        from backstory.index.lookup.entries import list_keys_under, look_up_entries
        from backstory.index.storage.loader import load_index

        if len(names) > _MAX_LOOKUPS:
            raise BackstoryError(f"{len(names)} objects were named; the maximum is {_MAX_LOOKUPS}.")
        index = load_index(self.root)
        directory_keys = [] if directory is None else list_keys_under(index, directory)
        keys = [*map(parse_key, names), *directory_keys[:_MAX_DIRECTORY_ENTRIES]]
        entries = look_up_entries(index, keys)
        return EntryLookup(
            {key: entries.get(key) for key in keys}, len(directory_keys[_MAX_DIRECTORY_ENTRIES:])
        )

    def search_entries(self, keyword: str = "", tag_filter: str = "", scope: str = "all") -> EntryMatches:
        from backstory.index.retrieval.search import search_entries

        return search_entries(self.root, keyword, tag_filter, scope)

    def get_header(self) -> IndexHeader:
        from backstory.core.model_text import escape_untrusted
        from backstory.core.redaction import redact
        from backstory.index.storage.loader import load_index

        index = load_index(self.root)
        meta_text = redact(escape_untrusted(index.get_text(META_FILE)))
        return IndexHeader(index.get_file_hash(MANIFEST_FILE), index.get_file_hash(META_FILE), meta_text)

    def get_identity(self) -> str:
        from backstory.index.storage.loader import load_index

        return load_index(self.root).identity

    def get_rules(self) -> str:
        from backstory.index.authoring.instructions import format_workflow_rules
        from backstory.index.formats.paths import has_index
        from backstory.index.formats.settings import load_index_settings
        from backstory.index.storage.loader import load_index

        locale = load_index(self.root).locale if has_index(self.root) else "en-US"
        return format_workflow_rules(locale, load_index_settings(self.root))

    def get_max_reply_tokens(self) -> int:
        """Return the size of a tool result that the host does not truncate."""
        from backstory.index.formats.settings import load_index_settings

        return load_index_settings(self.root).overview_delivery.chunk_tokens

    def get_status(self) -> IndexStatus:
        from backstory.index.retrieval.status import get_index_status

        return get_index_status(self.root)

    def verify_index(self, *, write: bool = True, changed_since: str | None = None) -> VerificationResult:
        from backstory.index.verification.verify import verify_index

        return verify_index(self.root, write=write, changed_since=changed_since)

    def record_usage(self, operation: str, token_count: int) -> None:
        from backstory.index.storage.usage_log import record_usage

        record_usage(self.root, operation, token_count)

    # Writing

    def scan_repository(self, *, dry_run: bool = False, force: bool = False) -> ScanResult:
        from backstory.index.authoring.create import scan_repository

        return scan_repository(self.root, dry_run=dry_run, force=force)

    def refresh_index_files(self, *, reformat: bool = False) -> RefreshResult:
        from backstory.index.authoring.refresh import refresh_index_files

        return refresh_index_files(self.root, reformat=reformat)

    def maintain_index(
        self, scope: str, shard: str, intent: MaintenanceIntent | None, object_refs: Sequence[str]
    ) -> MaintenanceResult:
        from backstory.index.authoring.maintain import maintain_index

        return maintain_index(self.root, scope, shard, intent, object_refs)

    def update_entries(
        self,
        proposals: Sequence[EntryProposal],
        removals: Sequence[str],
        overview: RootOverview | None,
        shard: str,
    ) -> UpdateResult:
        from backstory.index.authoring.update import update_entries

        return update_entries(self.root, proposals, removals, overview=overview, shard=shard)

    def update_entry(
        self, name: str, line: str | None, source_sha256: str = "", *, preview: bool = False
    ) -> UpdateResult:
        """Store `line`, or confirm the stored one if it is None. The hash defaults to the current one."""
        from backstory.index.authoring.update import update_entry

        return update_entry(self.root, name, line, source_sha256, preview=preview)

    def remove_entry(self, name: str) -> UpdateResult:
        from backstory.index.authoring.update import remove_entry

        return remove_entry(self.root, name)

    def add_report(self, name: str, note: str) -> str:
        """Return the key that the report was filed under."""
        from backstory.index.storage.issue_reports import add_report

        return add_report(self.root, name, note).path
