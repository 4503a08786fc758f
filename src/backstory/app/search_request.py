"""Builds the search request of every interface, so that all share defaults and validation."""

import os
from pathlib import Path
from typing import Any, Unpack, cast

from msgspec import structs

from backstory.archive.model.filters import FilterOptions, Filters, build_filters
from backstory.archive.model.results import SearchRequest, SortOrder
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout

DEFAULT_BUDGET_TOKENS = 1500

_MAX_BUDGETED_PASSAGES = 100


class SearchArguments(FilterOptions, total=False):
    """The fields of `SearchRequest`, and filters, as keyword arguments. None selects the default."""

    limit: int | None
    per_session: int | None
    budget: int | None
    offset: int
    sort: SortOrder
    semantic: bool | None
    prefix_match: bool
    caller_session_id: str
    excluded_session_id: str


def build_search_request(query: str, **arguments: Unpack[SearchArguments]) -> SearchRequest:
    values: dict[str, Any] = dict(arguments)
    names = values.keys() & SearchRequest.__struct_fields__
    options = {name: value for name in names if (value := values.pop(name)) is not None}
    for name in ("limit", "per_session", "budget"):
        check_positive(name, options.get(name))
    if "budget" in options:
        options.setdefault("limit", _MAX_BUDGETED_PASSAGES)
    request = SearchRequest(query=query, filters=resolve_filters(cast(FilterOptions, values)), **options)
    if request.offset < 0:
        raise BackstoryError(f"offset is {request.offset}; it must be at least 0.")
    return request


def resolve_filters(options: FilterOptions) -> Filters:
    """Like `build_filters`, and also match an absolute `file` by its repository-relative path."""
    filters = build_filters(options)
    relative_paths = filter(None, map(_get_repository_path, filters.file))
    return structs.replace(filters, file=(*filters.file, *relative_paths))


def check_positive(parameter: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise BackstoryError(f"{parameter} is {value}; it must be at least 1.")


def _get_repository_path(path: str) -> str | None:
    if not (os.path.isabs(path) or path.startswith("..")):
        return None
    resolved_path = Path(os.path.realpath(path))
    checkout = find_checkout(resolved_path)
    return resolved_path.relative_to(checkout.root).as_posix() if checkout else None
