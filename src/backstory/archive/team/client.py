"""The OpenSearch client: credentials, failover, backoff and error translation."""

import os
import random
import ssl
import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from backstory.archive.team.settings import CREDENTIAL_VARIABLE, TeamSettings
from backstory.core.credentials import fetch_credential
from backstory.core.errors import BackstoryError, require_extra
from backstory.core.redaction import sanitize_text
from backstory.core.text import truncate_line

with require_extra("team"):
    import opensearchpy
    import urllib3

Json = dict[str, Any]

TRANSIENT_STATUSES = frozenset({429, 502, 503, 504})
RETRYABLE_STATUSES = TRANSIENT_STATUSES | {500}  # A bulk item gets 500 when its node fails
INITIAL_BACKOFF_SECONDS = 0.1

_MAX_BACKOFF_FACTOR = 100
_CONNECT_TIMEOUT_SECONDS = 3
_READ_TIMEOUT_SECONDS = 15
_WRITE_TIMEOUT_SECONDS = 75  # OpenSearch waits 60 seconds for an unavailable shard
_MAX_SEARCHES_PER_REQUEST = 100


class ClusterError(BackstoryError):
    """`status` is the HTTP status, or 0 if there was no response."""

    status = 0


def iter_attempts(count: int) -> Iterator[bool]:
    """Yield whether each attempt is the last, sleeping between them with exponential backoff and jitter."""
    for attempt in range(count):
        if attempt:
            time.sleep(
                INITIAL_BACKOFF_SECONDS
                * min(2 ** (attempt - 1), _MAX_BACKOFF_FACTOR)
                * random.uniform(0.5, 1.5)
            )
        yield attempt == count - 1


class ClusterClient:
    """A client for one index. With `for_writes`, it retries through an overload or a node failure."""

    def __init__(self, settings: TeamSettings, *, for_writes: bool = False) -> None:
        settings.validate()
        self.settings, self.max_attempts = settings, 10 if for_writes else 3
        self._for_writes = for_writes
        self._headers: dict[str, str] | None = None
        self._has_responded = False
        self._transport = opensearchpy.Transport(
            list(map(_parse_host, settings.urls)),
            max_retries=len(settings.urls) - 1,
            retry_on_timeout=True,
            ssl_context=_create_tls_context(settings),
            pool_maxsize=4,
        )

    def request(self, method: str, path: str, body: Json | bytes | None = None) -> Json:
        """A `path` with no leading slash is relative to the index. A bytes `body` is NDJSON."""
        url = path if path.startswith("/") else f"/{self.settings.index}/{path}".rstrip("/")
        if self._headers is None:
            self._headers = _build_auth_headers(self.settings)
        content_type = {
            "content-type": "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        }
        data = msgspec.json.encode(body) if isinstance(body, dict) else body
        for is_last_attempt in iter_attempts(self.max_attempts):
            # Before the first response, a timeout means that the cluster is unreachable, not busy.
            use_long_timeout = self._for_writes and self._has_responded
            timeout: Any = urllib3.Timeout(
                connect=_CONNECT_TIMEOUT_SECONDS,
                read=_WRITE_TIMEOUT_SECONDS if use_long_timeout else _READ_TIMEOUT_SECONDS,
            )
            try:
                response = self._transport.perform_request(
                    method, url, body=data, headers=self._headers | content_type, timeout=timeout
                )
            except opensearchpy.OpenSearchException as error:
                cluster_error = self._translate_error(error)
                if is_last_attempt or not (
                    cluster_error.status in TRANSIENT_STATUSES
                    or (use_long_timeout and not cluster_error.status)
                ):
                    raise cluster_error from None
            else:
                break
        if not isinstance(response, dict):
            raise self.build_protocol_error()
        self._has_responded = True
        return response

    def search(self, bodies: Sequence[Json], *, scored: bool = False) -> list[Json]:
        """Run many searches in one round trip. Check each response with `is_complete`."""
        # Pin each machine to the same replicas: term statistics differ slightly between replicas.
        header = {"preference": f"backstory-{self.settings.machine}"}
        if scored:  # Use global, not per-shard, document frequencies
            header["search_type"] = "dfs_query_then_fetch"
        responses: list[Json] = []
        for start in range(0, len(bodies), _MAX_SEARCHES_PER_REQUEST):
            lines = [line for body in bodies[start:][:_MAX_SEARCHES_PER_REQUEST] for line in (header, body)]
            responses += self._send_searches(msgspec.json.Encoder().encode_lines(lines))
        return responses

    def _send_searches(self, lines: bytes) -> list[Json]:
        for is_last_attempt in iter_attempts(self.max_attempts):
            responses: list[Json] = self.request("POST", "_msearch", lines)["responses"]
            failed = next((response for response in responses if "error" in response), None)
            if failed and (is_last_attempt or failed["status"] not in RETRYABLE_STATUSES):
                raise self.build_status_error(failed["status"], failed["error"])
            # A shard that has just lost its node is soon served by a replica.
            if not failed and all(map(is_complete, responses)):
                break
        return responses

    def build_protocol_error(self) -> ClusterError:
        return ClusterError(f"{self.settings.urls[0]} does not answer as OpenSearch does.", "Check the URL.")

    def build_status_error(self, status: int, details: object) -> ClusterError:
        url, reason = self.settings.urls[0], describe_error(details)
        if status == 401:
            self._headers = None  # a token may have expired
            fix = f"Set {CREDENTIAL_VARIABLE} to USER:PASSWORD, or check the credential command."
            error = ClusterError(f"{url} did not accept the credentials.", fix)
        elif status == 403:
            error = ClusterError(f"{url} does not allow this: {reason}.", "Ask its administrator.")
        elif reason.startswith("index_not_found"):
            error = ClusterError(
                f"{url} has no index {self.settings.index}.", f"`backstory team connect {url}` creates it."
            )
        else:
            fix = "Try again later." if status in TRANSIENT_STATUSES else ""
            error = ClusterError(f"{url} answered {status}: {reason}.", fix)
        error.status = status
        return error

    def _translate_error(self, error: Exception) -> ClusterError:
        urls = ", ".join(self.settings.urls)
        if isinstance(error, opensearchpy.SSLError):
            fix = "If your own authority signed its certificate, set ca_file when connecting."
            return ClusterError(f"No verified TLS connection to {urls}: {describe_error(error.error)}.", fix)
        if isinstance(error, opensearchpy.ConnectionError):
            cause = error.info.__cause__ if isinstance(error.info, Exception) else None
            reason = getattr(cause, "strerror", None) or "no answer"
            fix = "Check the network, then try again. Local history is not affected."
            return ClusterError(f"The team's cluster at {urls} cannot be reached ({reason}).", fix)
        if isinstance(error, opensearchpy.TransportError) and isinstance(error.status_code, int):
            details = error.info.get("error", error.error) if isinstance(error.info, dict) else error.error
            return self.build_status_error(error.status_code, details)
        return self.build_protocol_error()


def is_complete(response: Json) -> bool:
    shards = response["_shards"]
    return bool(
        shards["successful"] == shards["total"] and not shards["failed"] and not response["timed_out"]
    )


def describe_error(details: Any) -> str:
    if isinstance(details, dict):
        cause = (details.get("root_cause") or [details])[0]
        details = f"{cause.get('type')}: {cause.get('reason')}"
    return truncate_line(sanitize_text(str(details)), 300).rstrip(".")


def _create_tls_context(settings: TeamSettings) -> ssl.SSLContext | None:
    """Trust `ca_file` if it is set, else the system's certificate store."""
    if not any(url.startswith("https:") for url in settings.urls):
        return None
    try:
        return ssl.create_default_context(cafile=os.path.expanduser(settings.ca_file) or None)
    except OSError as error:
        raise BackstoryError(
            f"ca_file {settings.ca_file} cannot be loaded: {error}.", "Give a PEM file."
        ) from None


def _parse_host(url: str) -> Json:
    parts = urlsplit(url)
    uses_tls = parts.scheme == "https"
    port = parts.port or (443 if uses_tls else 80)
    return {"host": parts.hostname, "port": port, "use_ssl": uses_tls, "url_prefix": parts.path.rstrip("/")}


def _build_auth_headers(settings: TeamSettings) -> dict[str, str]:
    secret = os.environ.get(CREDENTIAL_VARIABLE, "").strip()
    if not secret and settings.credential_command:
        secret = fetch_credential(settings.credential_command, "the team's cluster")
    if not secret:
        return {}
    if secret.isprintable() and secret.isascii() and secret.startswith("Bearer "):
        return {"authorization": secret}
    if secret.isprintable() and ":" in secret:
        return {"authorization": f"Basic {b64encode(secret.encode()).decode()}"}
    raise BackstoryError("The team credential is not one line of USER:PASSWORD or `Bearer TOKEN`.")
