"""The routes. Every URL returns an empty shell, whose script fetches the view from `/api`."""

import asyncio
import mimetypes
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from backstory.app.archive import Archive
from backstory.core.config import get_store_root
from backstory.web.access_control import AccessControlMiddleware
from backstory.web.background_sync import BackgroundSync
from backstory.web.error_pages import render_error_page
from backstory.web.rendering import render_template
from backstory.web.request_context import RequestContext
from backstory.web.views import history, index, transcript, why, work

ViewFunction = Callable[[RequestContext], str]

_HISTORY_VIEWS: dict[str, ViewFunction] = {
    "/": history.render_sessions,
    "/session": transcript.render_session,
    "/activity": history.render_activity,
}
_REPOSITORY_VIEWS: dict[str, ViewFunction] = {
    "/brief": work.render_brief,
    "/tasks": work.render_tasks,
    "/timeline": work.render_timeline,
    "/sharing": work.render_sharing,
    "/coverage": index.render_coverage,
    "/entries": index.render_entries,
    "/tokens": index.render_tokens,
    "/file": why.render_file,
    "/why": why.render_why,
}
VIEWS = _HISTORY_VIEWS | _REPOSITORY_VIEWS
_HISTORY_FRAGMENTS: dict[str, ViewFunction] = {"/outline": transcript.render_outline}  # fetched by the script


def create_app(roots: Sequence[Path], token: str) -> ASGIApp:
    background_sync, shell = BackgroundSync(get_store_root()), render_template("shell")
    background_sync.start()
    # Neither a slow repository nor a slow cluster holds up a search of this machine's history.
    local, repository, team = (
        _SerialExecutor(_index_by_name(roots), team=team) for team in (False, False, True)
    )

    async def handle_history(request: Request) -> Response:
        return await (team if request.query_params.get("team") else local).handle_request(request)

    def refresh(_: Request) -> Response:
        return Response(msgspec.json.encode(background_sync.refresh()), media_type="application/json")

    private = [
        *(Route(f"/api{path}", handle_history) for path in _HISTORY_VIEWS | _HISTORY_FRAGMENTS),
        *(Route(f"/api{path}", repository.handle_request) for path in _REPOSITORY_VIEWS),
        Route("/api/refresh", refresh),
    ]
    public = [Route(path, lambda _: HTMLResponse(shell)) for path in VIEWS]
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say that it is plain text
    assets = Mount("/static", StaticFiles(packages=[("backstory.web", "static")]))
    return AccessControlMiddleware(token, Starlette(routes=[*public, assets]), Router(private))


class _SerialExecutor:
    """Handles one request at a time, since the lower layers' connections and caches are not thread-safe."""

    def __init__(self, roots: dict[str, Path], *, team: bool) -> None:
        self._roots, self._archive, self._lock = roots, Archive(sync=False, team=team), asyncio.Lock()

    async def handle_request(self, request: Request) -> Response:
        was_queued = self._lock.locked()
        async with self._lock:
            if was_queued and await request.is_disconnected():  # superseded by a newer query
                return Response(status_code=204)
            return await asyncio.to_thread(self._render_view, request)

    def _render_view(self, request: Request) -> Response:
        path = request.scope["path"].removeprefix("/api")
        context = RequestContext(self._archive, self._roots, path, dict(request.query_params))
        try:
            status, page = 200, (VIEWS | _HISTORY_FRAGMENTS)[path](context)
        except Exception as error:
            status, page = render_error_page(context, error)
        return HTMLResponse(page.encode(errors="replace"), status)


def _index_by_name(roots: Sequence[Path]) -> dict[str, Path]:
    """Key each root by its directory name, or by its full path if names collide."""
    names = [root.name for root in roots]
    return {root.name if root.name and names.count(root.name) == 1 else str(root): root for root in roots}
