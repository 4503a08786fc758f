"""Connecting to a cluster, disconnecting, and status."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from backstory.archive.ingest.sync_run import ProgressCallback
from backstory.archive.team.client import ClusterClient, ClusterError
from backstory.archive.team.push import delete_chunks, lock_team
from backstory.archive.team.push_plan import (
    PushPlan,
    build_push_plan,
    fetch_remote_chunks,
    load_ledger,
    save_ledger,
)
from backstory.archive.team.query_dsl import FIRST_PASSAGES
from backstory.archive.team.schema import check_index, ensure_index
from backstory.archive.team.settings import (
    TeamSettings,
    load_team_settings,
    require_team_settings,
    save_team_settings,
)
from backstory.core.credentials import validate_credential_command
from backstory.core.errors import BackstoryError
from backstory.core.redaction import sanitize_text

_MAX_MACHINES = 10_000


class ConnectResult(Struct):
    urls: list[str]
    index: str
    machine: str
    created: bool  # Whether the index was created
    shared: list[str]


class DisconnectResult(Struct):
    urls: list[str]
    deleted: int | None  # chunks; None if they were left there


class TeamStatus(Struct, kw_only=True):
    connected: bool
    urls: list[str] = []
    index: str = ""
    machine: str = ""
    shared: list[str] = []
    problem: str | None = None  # Set if the remaining fields could not be read
    health: str | None = None  # green, yellow or red; None if this user may not ask
    machines: dict[str, int] = {}  # Readable chunk count by machine
    pushed: int = 0  # This machine's chunks that are up to date
    to_send: int = 0
    to_delete: int = 0


def connect_cluster(
    root: Path, urls: list[str], *, shards: int = 3, replicas: int | None = None, **options: str | None
) -> ConnectResult:
    """Check the cluster, create the index if it is missing, and only then save the settings.

    `options` are `index`, `machine`, `ca_file` and `credential_command`. Those left out stay as they were.
    """
    old_settings = load_team_settings(root)
    overrides = {name: value for name, value in options.items() if value is not None}
    if overrides.get("ca_file"):
        overrides["ca_file"] = os.path.abspath(os.path.expanduser(overrides["ca_file"]))
    if overrides.get("credential_command"):
        validate_credential_command(overrides["credential_command"])
    machine = old_settings.machine or re.sub(r"[^\w-]", "-", socket.gethostname().partition(".")[0])[:63]
    new_settings = structs.replace(
        old_settings, urls=[url.strip().rstrip("/") for url in urls], **{"machine": machine} | overrides
    )
    cluster = ClusterClient(new_settings)
    # Consent to share with one cluster must not carry over to another.
    if old_settings.urls and (
        old_settings.index != new_settings.index or set(old_settings.urls).isdisjoint(new_settings.urls)
    ):
        cause = f"This machine is connected to the index {old_settings.index} at {old_settings.urls[0]}."
        raise BackstoryError(cause, "Run `backstory team disconnect` first.")
    created = ensure_index(cluster, shards, replicas)
    save_team_settings(root, new_settings)
    return ConnectResult(
        new_settings.urls, new_settings.index, new_settings.machine, created, new_settings.share
    )


def disconnect_cluster(root: Path, *, delete_remote: bool = False) -> DisconnectResult:
    """With `delete_remote`, first delete everything pushed under this machine's name."""
    with lock_team(root):
        settings, ledger, deleted = require_team_settings(root), load_ledger(root), None
        if delete_remote:
            cluster = ClusterClient(settings, for_writes=True)
            check_index(cluster)
            remote_chunks = fetch_remote_chunks(cluster, ledger)
            deleted = delete_chunks(root, cluster, PushPlan({}, remote_chunks, ledger), list(remote_chunks))
        ledger.chunks = dict.fromkeys(ledger.chunks, 0)  # the next cluster may be another
        save_ledger(root, ledger)
        save_team_settings(root, TeamSettings(machine=settings.machine))
    return DisconnectResult(settings.urls, deleted)


def get_team_status(root: Path, progress: ProgressCallback | None = None) -> TeamStatus:
    settings = load_team_settings(root)
    if not settings.urls:
        return TeamStatus(connected=False)
    report = TeamStatus(
        connected=True,
        urls=settings.urls,
        index=settings.index,
        machine=settings.machine,
        shared=settings.share,
    )
    try:
        cluster = ClusterClient(settings)
        plan = build_push_plan(root, cluster, progress)
        report.to_send, report.to_delete = len(plan.find_unsent()), len(plan.find_unshared())
        report.pushed = len(plan.local_chunks) - report.to_send
        report.machines = _count_chunks_by_machine(cluster)
        with suppress(ClusterError):
            report.health = str(cluster.request("GET", f"/_cluster/health/{settings.index}")["status"])
    except ClusterError as error:
        report.problem = str(error)
    return report


def _count_chunks_by_machine(cluster: ClusterClient) -> dict[str, int]:
    machines = {"terms": {"field": "machine", "size": _MAX_MACHINES}}
    [response] = cluster.search([{"query": FIRST_PASSAGES, "size": 0, "aggs": {"machines": machines}}])
    return {
        sanitize_text(bucket["key"]): bucket["doc_count"]
        for bucket in response["aggregations"]["machines"]["buckets"]
    }
