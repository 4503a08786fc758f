"""The Index views: coverage, entries and tokens."""

from backstory.app.entry_listing import get_display_name, list_entries
from backstory.app.index_coverage import get_coverage, get_token_report
from backstory.index.verification.verify import verify_index
from backstory.web.request_context import RequestContext
from backstory.web.treemap import HEIGHT, WIDTH, layout_treemap

_MAX_LIST_ITEMS = 2_000


def render_coverage(context: RequestContext) -> str:
    directory = f"{context.get_text('folder').strip('/')}/".lstrip("/")
    verification = verify_index(context.index_root)
    coverage = get_coverage(context.index_root, verification, directory)
    return context.render(
        "coverage",
        directory=directory,
        verification=verification,
        coverage=coverage,
        tiles=layout_treemap([file for file in coverage.files if file.state != "orphan"], directory),
        width=WIDTH,
        height=HEIGHT,
    )


def render_entries(context: RequestContext) -> str:
    limit, query = context.get_int("limit", 50, minimum=1, maximum=_MAX_LIST_ITEMS), context.get_text("q")
    listing = list_entries(
        context.index_root,
        query=query,
        directory=context.get_text("folder").strip().lstrip("/"),  # a path prefix
        state=context.get_text("state") or ("any" if query.strip() else ""),
        limit=limit,
    )
    return context.render(
        "entries",
        listing=listing,
        verification=verify_index(context.index_root),
        more_url=context.build_more_url(listing.total, limit, _MAX_LIST_ITEMS),
    )


def render_tokens(context: RequestContext) -> str:
    status, chunks = get_token_report(context.index_root)
    return context.render(
        "tokens",
        status=status,
        chunks=chunks,
        chunk_number=context.get_int("chunk", 0, maximum=len(chunks)),
        display_name=get_display_name,
    )
