"""The nine `aoci_*` tools."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Struct

from backstory.app.index_service import DEFAULT_OVERVIEW_TOKENS, IndexService
from backstory.core.budget import count_tokens
from backstory.core.errors import BackstoryError
from backstory.core.model_text import escape_json, escape_untrusted
from backstory.index.authoring.requests import (
    Attestation,
    DeliveryConfirmation,
    EntryProposal,
    MaintenanceIntent,
    RootOverview,
)
from backstory.index.formats.entry import get_domain, to_object_ref
from backstory.index.formats.paths import find_index_root
from backstory.mcp.tool import UNLISTED, Tool, define_tool, describe_parameter, encode_json

if TYPE_CHECKING:
    from backstory.index.lookup.entries import ResolvedEntry
    from backstory.index.retrieval.full_overview import OverviewPage

INSTRUCTIONS_WITHOUT_INDEX = "Before exploring this repository, call aoci_overview with your task."
INSTRUCTIONS = (
    f"{INSTRUCTIONS_WITHOUT_INDEX} If it has an index (aoci.txt), "
    "call aoci_get_entries before editing a file, and aoci_maintain once your edits have settled."
)

_CHUNK_FIELD_PREFIXES = ("chunk_", "first_", "last_", "next_cursor")

Domain = Literal["all", "code", "database"]


class NoArguments(Struct):
    pass


@define_tool(read_only=True)
def aoci_rules(root: Path, args: NoArguments) -> str:
    """How to write and maintain index entries."""
    return IndexService(root).get_rules()


@define_tool(read_only=True)
def aoci_header(root: Path, args: NoArguments) -> str:
    """The index's Meta: the dictionary that explains entry tags."""
    manifest_sha256, meta_sha256, meta_text = IndexService(root).get_header()
    return f"AOCI Root identity: {manifest_sha256}\nAOCI Meta identity: {meta_sha256}\n\n{meta_text}"


class GetEntriesArguments(Struct):
    paths: list[str] = []
    dir: Annotated[str | None, describe_parameter("recursive; . for the root")] = None
    object_refs: Annotated[
        list[str], describe_parameter("code:<path> or database://<source>/<namespace>/<table>")
    ] = []
    volume_id: Literal["code", "database"] | None = None


@define_tool(read_only=True)
def aoci_get_entries(root: Path, args: GetEntriesArguments) -> str:
    """What given files or tables do, what they are tied to, and what would break them."""
    service, names = IndexService(root), args.paths + args.object_refs
    if not names and args.dir is None:
        raise BackstoryError("paths, dir and object_refs are all empty.", "Give at least one of them.")
    entries, omitted_count = service.look_up_entries(names, args.dir)
    rows = [
        _format_entry(entry) if entry else f"Not indexed: {_format_address(key)}"
        for key, entry in entries.items()
    ]
    lines = [f"AOCI Entries ({sum(map(bool, entries.values()))}):", *_truncate_rows(rows, service)]
    if omitted_count:
        lines.append(f"{omitted_count:,} minor ones left out: give paths or a narrower dir.")
    return "\n".join(lines)


class SearchEntriesArguments(Struct):
    keyword: str = ""
    tag_filter: Annotated[str, describe_parameter("such as A=P or C>=7")] = ""
    scope: Domain = "all"


@define_tool(read_only=True)
def aoci_search(root: Path, args: SearchEntriesArguments) -> str:
    """Find files and tables by purpose, path or tag, best first."""
    service = IndexService(root)
    total, hits = service.search_entries(args.keyword, args.tag_filter, args.scope)
    lines = [f"Search results ({len(hits)}):", *_truncate_rows(list(map(_format_entry, hits)), service)]
    if total > len(hits):
        lines.append(f"{total - len(hits):,} weaker matches left out: add a word or a tag_filter.")
    return "\n".join(lines)


class OverviewArguments(Struct):
    task: Annotated[str, describe_parameter("what you are about to do")] = ""
    budget: Annotated[int | None, describe_parameter("tokens; default 2000")] = None
    scope: Literal["all", "code", "database", "project", "meta"] | None = None
    cursor: str = ""
    check_only: Annotated[bool, describe_parameter("status only")] = False
    model_cognition_attestation: Annotated[
        Attestation | None, describe_parameter("optional: answers to the last chunk's challenge")
    ] = None
    host_delivery_confirmation: Annotated[DeliveryConfirmation | None, UNLISTED] = None


@define_tool(read_only=True, meta={"anthropic/maxResultSizeChars": 200_000})
def aoci_overview(root: Path, args: OverviewArguments) -> str:
    """Start here. With a task: the files that matter for it, with line numbers and tests.
    Without: the whole index; follow next_cursor to the end."""
    service, scope = IndexService(root), args.scope or "all"
    if args.check_only:
        status = service.get_status()
        state = {"governance_aligned": status.result == "aligned", "index_sha256": service.get_identity()}
        return _format_json(state | msgspec.structs.asdict(status) | {"problems": status.problems[:10]})
    answers, confirmation = args.model_cognition_attestation, args.host_delivery_confirmation
    has_answers = answers not in (None, Attestation())
    if (has_answers or confirmation not in (None, DeliveryConfirmation())) and not args.task.strip():
        return _format_json(service.grade_attestation(scope, answers, confirmation))
    if not args.cursor and (args.task.strip() or args.budget):
        budget = min(args.budget or DEFAULT_OVERVIEW_TOKENS, service.get_max_reply_tokens())
        return service.get_ranked_overview(args.task, budget, scope).text
    return _format_overview_page(service.get_overview_page(args.scope or "", args.cursor))


def _format_overview_page(page: OverviewPage) -> str:
    text, page.text = page.text, ""
    if page.chunk_count > 1:
        return f"{_format_json(page)}\n<<<AOCI_OVERVIEW_CHUNK_BODY/v1>>>\n{text}"
    metadata_lines = [
        f"{key}: {value if isinstance(value, str) else _format_json(value)}"
        for key, value in msgspec.to_builtins(page).items()
        if not key.startswith(_CHUNK_FIELD_PREFIXES)
    ]
    return "\n".join(["AOCI Overview Metadata:", *metadata_lines, "", text])


class MaintainArguments(Struct):
    scope: Domain = "all"
    shard: Annotated[str, describe_parameter('"2/4": second of four parallel agents')] = ""
    intent: Annotated[
        MaintenanceIntent | None,
        describe_parameter("only on request: write all missing entries, or review current ones"),
    ] = None
    object_refs: Annotated[list[str], describe_parameter("only these files or directories")] = []


@define_tool(read_only=False)
def aoci_maintain(root: Path, args: MaintainArguments) -> str:
    """After edits: the entries to update, with diffs."""
    return _format_json(
        IndexService(root).maintain_index(args.scope, args.shard, args.intent, args.object_refs)
    )


class UpdateEntryArguments(EntryProposal):
    entries: tuple[EntryProposal, ...] = ()
    removals: Annotated[tuple[str, ...], describe_parameter("orphans to drop")] = ()
    shard: str = ""
    root_overview: RootOverview | None = None
    code_batch_id: str = ""  # accepted for old prompts; each item's hash already proves it fresh
    batch_id: str = ""


@define_tool(read_only=False)
def aoci_update_entry(root: Path, args: UpdateEntryArguments) -> str:
    """Store a batch of entries, all or none, and get the next batch. Each needs a path or object_ref;
    candidate_id or source_sha256; and new_entry, or confirm:true to keep its line."""
    is_single_entry = bool(args.path or args.object_ref or args.new_entry)
    if is_single_entry and args.entries:
        raise BackstoryError("Both entries and a single entry were given.", "Put every entry in entries.")
    proposals = [args] if is_single_entry else args.entries
    return _format_json(
        IndexService(root).update_entries(proposals, args.removals, args.root_overview, args.shard)
    )


class RemoveEntryArguments(Struct):
    path: str


@define_tool(read_only=False)
def aoci_remove_entry(root: Path, args: RemoveEntryArguments) -> str:
    """Remove the entry of a deleted file or table."""
    result = IndexService(root).remove_entry(args.path)
    return _format_json({"status": result.status, "aligned": result.aligned, "remaining": result.remaining})


class ReportArguments(Struct):
    path: str
    note: str


@define_tool(read_only=False)
def aoci_report(root: Path, args: ReportArguments) -> str:
    """Say why you cannot write an accurate entry for a file, rather than guess. It is then offered last."""
    return f"Reported {to_object_ref(IndexService(root).add_report(args.path, args.note))}."


def _format_json(result: object) -> str:
    return escape_json(encode_json(result))


def _format_address(key: str) -> str:
    return f"volume_id={get_domain(key)} object_ref={to_object_ref(key)}"


def _format_entry(entry: ResolvedEntry) -> str:
    return f"[{_format_address(entry.key)}] {entry.marked_line}"


def _truncate_rows(rows: list[str], service: IndexService) -> list[str]:
    """Keep the rows that fit in one reply."""
    remaining_tokens = service.get_max_reply_tokens()
    for row_index, row in enumerate(rows):
        if (remaining_tokens := remaining_tokens - count_tokens(row) - 1) < 0 and row_index:
            return [*rows[:row_index], f"{len(rows) - row_index:,} more did not fit: ask for them by path."]
    return rows


def _wrap_tool(index_tool: Tool) -> Tool:
    """Run `index_tool` at the nearest index, escape its result, and log the tokens."""

    def run(root: Path, args: object) -> str:
        text = escape_untrusted(index_tool.run(root, args))
        IndexService(root).record_usage(index_tool.name, count_tokens(text))
        return text

    return index_tool._replace(run=run, find_root=find_index_root)


TOOLS = [
    _wrap_tool(index_tool)
    for index_tool in (
        aoci_overview,
        aoci_get_entries,
        aoci_search,
        aoci_maintain,
        aoci_update_entry,
        aoci_remove_entry,
        aoci_report,
        aoci_rules,
        aoci_header,
    )
]


class TaskArguments(Struct):
    task: str


class BuildArguments(Struct):
    intent: Literal["build"]


def _narrow_tool(index_tool: Tool, arguments: type[Struct], description: str) -> Tool:
    def run(root: Path, args: Struct) -> str:
        return index_tool.call(root, msgspec.structs.asdict(args))

    return _wrap_tool(index_tool._replace(description=description, arguments=arguments, run=run, meta=None))


# The declarations to list in a repository that has no index.
TOOLS_WITHOUT_INDEX = [
    _narrow_tool(
        aoci_overview, TaskArguments, "The files that matter for a task, with line numbers and tests."
    ),
    _narrow_tool(
        aoci_maintain, BuildArguments, "Create the repository's file index, if the user asks for one."
    ),
]
