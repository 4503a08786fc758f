"""Authentication and origin checks for the page.

The token is passed in the URL fragment, which browsers never send, and then in a header. It is never a
cookie, since browsers send cookies to every port of a host.
"""

import hmac
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backstory.web.process import sign_ticket

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port: a tunnel may change it
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class AccessControlMiddleware:
    """Lets `public` serve the empty shell and its assets, and `private` all that is under `/api/`."""

    def __init__(self, token: str, public: ASGIApp, private: ASGIApp) -> None:
        self._token, self._public, self._private = token, public, private
        self._used_tickets: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        await self._select_handler(scope)(scope, receive, send_with_headers)

    def _select_handler(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not _LOOPBACK_HOST.fullmatch(host):
            return PlainTextResponse("This page answers only to a loopback Host.", 403)
        if headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("This page answers no other Origin.", 403)
        if scope["method"] not in ("GET", "HEAD"):
            return PlainTextResponse("This page is read-only.", 405, {"Allow": "GET, HEAD"})
        if not scope["path"].startswith("/api/"):
            return self._public
        credential = headers.get("authorization", "").removeprefix("Bearer ")
        is_sign_in = scope["path"] == "/api/token"
        if not (
            _is_equal_secret(credential, self._token) or (is_sign_in and self._redeem_ticket(credential))
        ):
            return PlainTextResponse("This page needs its token.", 401, {"WWW-Authenticate": "Bearer"})
        return PlainTextResponse(self._token) if is_sign_in else self._private

    def _redeem_ticket(self, ticket: str) -> bool:
        if ticket in self._used_tickets or not _is_equal_secret(
            ticket, sign_ticket(self._token, ticket.split(".")[0])
        ):
            return False
        self._used_tickets.add(ticket)
        return True


def _is_equal_secret(credential: str, expected: str) -> bool:
    return hmac.compare_digest(credential.encode(), expected.encode())
