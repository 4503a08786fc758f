"""One search over the archive and a repository's records."""

from pathlib import Path

from msgspec import field, structs

from backstory.app.base_archive import BaseArchive
from backstory.archive.model.filters import (
    build_chunk_filter_tags,
    build_filter_tags,
    build_repository_tags,
    is_in_time_range,
)
from backstory.archive.model.repository_identity import identify_directory
from backstory.archive.model.results import SearchRequest, SearchResults
from backstory.continuity.records.recalled import RecalledRecord
from backstory.continuity.storage.presence import may_have_records
from backstory.core.budget import count_tokens

_MAX_BUDGETED_RECORDS = 3


class CombinedResults(SearchResults):
    records: list[RecalledRecord] = field(default_factory=list)


def search_with_records(archive: BaseArchive, root: Path, request: SearchRequest) -> CombinedResults:
    """Search the history, and the records of the repository at `root` unless a filter excludes them."""
    records = _search_records(root, request) if may_have_records(root) else []
    if request.budget and records:
        record_tokens = sum(count_tokens(f"{record.kind} {record.format_line()}") + 1 for record in records)
        request = structs.replace(request, budget=max(request.budget - record_tokens, request.budget // 2, 1))
    return CombinedResults(**structs.asdict(archive.run_request(request)), records=records)


def _search_records(root: Path, request: SearchRequest) -> list[RecalledRecord]:
    from backstory.continuity.records.queries import search_records

    # A record has a project, a repository and a time, so any other filter excludes it.
    identity = identify_directory(root)
    tags = set(build_repository_tags(identity.project, identity.repository))
    tag_groups = build_filter_tags(request.filters) + build_chunk_filter_tags(request.filters)
    if request.offset or request.filters.session_id or any(map(tags.isdisjoint, tag_groups)):
        return []
    records = search_records(root, request.query, _MAX_BUDGETED_RECORDS if request.budget else request.limit)
    return [record for record in records if is_in_time_range(record.timestamp, request.filters)]
