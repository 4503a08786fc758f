"""Search filters, expressed as tags that any search engine can match."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.core.text import strip_control_characters

if TYPE_CHECKING:
    from backstory.archive.model.chunks import Sidecar

KINDS = ("conversations", "plans", "reports", "other")
FRAME_KINDS = {
    "user_msg": {"user"},
    "agent_reply": {"assistant", "narration"},
    "internal_thought": {"reasoning"},
    "tool_call": {"command", "shell", "output", "edit", "tool", "result", "plan", "checklist"},
    "system_note": {"summary", "delegation", "interrupt"},
}


AUTOMATED_TAG = "automated=true"

_EPOCH = datetime(1970, 1, 1)
_MAX_HOURS = 400_000  # Keeps the lower bound after 1970, which Windows requires


class Filters(Struct, kw_only=True, frozen=True):
    """Every field that is set must match. A tuple matches if any of its values does."""

    project: tuple[str, ...] = ()  # `org/repo`, `org/`, `/repo` or a bare name, in lower case
    repository: tuple[str, ...] = ()  # Repository identities; stricter than a project name
    agent: tuple[str, ...] = ()
    file: tuple[str, ...] = ()  # An edited file or its directory, or a part of either
    kind: str = ""
    frame_kind: str = ""
    since: str = ""  # ISO date or time, inclusive; local unless it has an offset
    until: str = ""
    branch: str = ""
    session_id: str = ""
    run_id: str = ""
    prompt_id: str = ""
    include_automated: bool = False


class FilterOptions(TypedDict, total=False):
    """`Filters` as keyword arguments, with two shorthands for `since` and `until`."""

    project: str | Sequence[str] | None  # Commas also separate values
    repository: str | Sequence[str] | None
    agent: str | Sequence[str] | None  # Commas also separate values
    file: str | Sequence[str] | None
    kind: str | None
    frame_kind: str | None
    since: str | None
    until: str | None
    date: str | None  # `DAY`, or `A..B` with either end optional
    hours: int | None  # The last N hours; ignored if another bound is set
    branch: str | None
    session_id: str | None
    run_id: str | None
    prompt_id: str | None
    include_automated: bool


def build_filters(options: FilterOptions) -> Filters:
    """Normalize and validate the filter arguments of any interface."""
    values: dict[str, Any] = dict(options)
    hours, include_automated = values.pop("hours", 0) or 0, bool(values.pop("include_automated", False))
    lists = {name: _to_strings(values.pop(name, None)) for name in ("project", "repository", "agent", "file")}
    for name in ("project", "agent"):
        lists[name] = _to_strings(part.strip() for text in lists[name] for part in text.lower().split(","))
    values = {name: strip_control_characters(str(value or "")) for name, value in values.items()}
    first_day, separator, last_day = values.pop("date", "").partition("..")
    values["since"] = values.get("since") or first_day
    values["until"] = values.get("until") or (last_day if separator else first_day)
    if hours > 0 and not values["since"] and not values["until"]:
        values["since"] = (datetime.now(UTC) - timedelta(hours=min(hours, _MAX_HOURS))).isoformat()
    values["kind"] = _normalize_kind(values.get("kind", ""))
    values |= lists
    filters = Filters(**values, include_automated=include_automated)
    check_choice("kind", filters.kind, KINDS)
    check_choice("frame_kind", filters.frame_kind, FRAME_KINDS)
    parse_time_range(filters)
    return filters


def check_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    if value and value not in choices:
        raise BackstoryError(f"There is no {parameter} {value!r}.", f"Use one of {', '.join(choices)}.")


def _to_strings(value: str | Iterable[str] | None) -> tuple[str, ...]:
    texts = [value] if isinstance(value, str) else value or ()
    return tuple(dict.fromkeys(filter(None, (strip_control_characters(str(text)) for text in texts))))


def build_passage_tags(path: str, meta: Sidecar) -> list[str]:
    """Return the tags that every passage of the chunk has."""
    return build_repository_tags(meta.project, meta.repository) + _format_tags(
        agent=[meta.agent.lower()],
        kind=set(map(_normalize_kind, [meta.kind, *path.split("/")[-3:-2]])),
        run_id=[meta.run_id],
        prompt_id=[meta.prompt_id],
        automated=["true"] if meta.automated else [],
    )


def build_first_passage_tags(meta: Sidecar, roles: Collection[str]) -> list[str]:
    """Return the tags that only the chunk's first passage has. They select whole chunks or sessions."""
    return _format_tags(
        frame_kind=[name for name, members in FRAME_KINDS.items() if not members.isdisjoint(roles)],
        file={name for path in meta.files_edited for name in _get_path_names(path)},
        branch=[meta.branch],
    )


def build_repository_tags(project: str, repository: str) -> list[str]:
    return _format_tags(project=get_project_aliases(project, repository), repository=[repository])


def build_filter_tags(filters: Filters) -> list[list[str]]:
    """Return groups of passage tags. A passage matches if it has one tag of each group."""
    groups = (
        _format_tags(project=filters.project),
        _format_tags(repository=filters.repository),
        _format_tags(agent=filters.agent),
        _format_tags(kind=[filters.kind]),
        _format_tags(run_id=[filters.run_id]),
        _format_tags(prompt_id=[filters.prompt_id]),
    )
    return list(filter(None, groups))


def build_chunk_filter_tags(filters: Filters) -> list[list[str]]:
    """Like `build_filter_tags`, for the tags of `build_first_passage_tags`."""
    paths = [path.replace("\\", "/").removeprefix("./").lstrip("/") or path for path in filters.file]
    groups = (
        _format_tags(file=[*paths, *(f"{path}/" for path in paths if not path.endswith("/"))]),
        _format_tags(branch=[filters.branch]),
        _format_tags(frame_kind=[filters.frame_kind]),
    )
    return list(filter(None, groups))


def _format_tags(**values_by_name: Iterable[str]) -> list[str]:
    return [f"{name}={value}" for name, values in values_by_name.items() for value in values if value]


def get_project_aliases(project: str, repository: str = "") -> set[str]:
    """Return every value of the `project` filter that selects this project."""
    owner, _, name = project.lower().rpartition("/")
    names = {project.lower(), name, f"/{name}", owner, f"{owner}/"}
    if "/" in repository and ":" not in repository:  # a remote, perhaps with subgroups
        segments = repository.split("/")[1:]
        groups = ["/".join(segments[:end]) for end in range(1, len(segments))]
        names |= {
            repository,
            "/".join(segments),
            f"{segments[0]}/{segments[-1]}",
            *groups,
            *(f"{g}/" for g in groups),
        }
    return names - {"", "/"}


def parse_time_range(filters: Filters) -> tuple[int | None, int | None]:
    """Return inclusive bounds in epoch seconds. A date as the upper bound includes that whole local day."""
    since = _parse_time_bound("since", filters.since) if filters.since else None
    if not filters.until:
        return since, None
    is_date = len(filters.until) <= len("2027-01-02")
    return since, _parse_time_bound("until", filters.until, timedelta(days=1, seconds=-1) * is_date)


def is_in_time_range(time: str, filters: Filters) -> bool:
    """Return whether the stored UTC timestamp `time` satisfies `since` and `until`."""
    since, until = parse_time_range(filters)
    seconds = to_epoch_seconds(time)
    return (since is None or since <= seconds) and (until is None or seconds <= until)


def to_epoch_seconds(time: str) -> int:
    try:
        return int((datetime.fromisoformat(time[:19]) - _EPOCH).total_seconds())
    except ValueError, TypeError:  # Another tool's chunk with an invalid date
        return 0


def _parse_time_bound(parameter: str, text: str, offset: timedelta = timedelta()) -> int:
    try:
        timestamp = datetime.fromisoformat(text.replace("_", "") if len(text) == len("2027_0102") else text)
    except ValueError:
        fix = f"Write {parameter} as 2027-01-02 or 2027-01-02T15:04."
        raise BackstoryError(f"{text!r} is not a date.", fix) from None
    # Local time is undefined outside this range on some platforms.
    if not 1971 <= timestamp.year <= 2999:
        return 0 if timestamp.year < 1971 else 2**40
    return int((timestamp + offset).timestamp())


def _normalize_kind(name: str) -> str:
    name = name.lower()
    return f"{name}s" if f"{name}s" in KINDS else name


def _get_path_names(path: str) -> list[str]:
    """Return every suffix of `path` at a separator, and every parent directory with a trailing slash."""
    segments = path.lstrip("/").split("/")
    directories = ["/".join([*segments[:end], ""]) for end in range(1, len(segments))]
    return directories + ["/".join(segments[start:]) for start in range(len(segments))]
