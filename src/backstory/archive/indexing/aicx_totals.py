"""`index.json`: aicx's totals by project and agent."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.archive.indexing.catalog import Catalog
from backstory.core.files import PRIVATE_FILE_MODE, write_atomic


class _AgentTotals(Struct):
    dates: list[str]
    total_entries: int
    last_updated: str


class _ProjectTotals(Struct):
    agents: dict[str, _AgentTotals]


class _StoreTotals(Struct):
    projects: dict[str, _ProjectTotals]
    last_updated: str


def update_totals(root: Path, catalog: Catalog, changed_pairs: Collection[tuple[str, str]]) -> None:
    """Update the (project, agent) entries in `changed_pairs`, and keep aicx's other entries."""
    totals = _StoreTotals({}, "")
    with suppress(FileNotFoundError, ValueError, RecursionError):  # only a cache: an invalid file is replaced
        totals = msgspec.json.decode(
            (root / "index.json").read_bytes().removeprefix(b"\xef\xbb\xbf"), type=_StoreTotals
        )
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spellings = {name.lower(): name for name in totals.projects}
    for project, agent in changed_pairs:
        if counts_by_date := catalog.count_messages_by_date(project, agent):
            agents = totals.projects.setdefault(
                spellings.get(project.lower(), project), _ProjectTotals({})
            ).agents
            old_totals = agents.get(agent, _AgentTotals([], 0, ""))
            dates = sorted({*old_totals.dates, *(f"{day[:4]}_{day[5:7]}{day[8:]}" for day in counts_by_date)})
            new_totals = _AgentTotals(
                dates, max(old_totals.total_entries, sum(counts_by_date.values())), old_totals.last_updated
            )
            if new_totals != old_totals:
                agents[agent] = new_totals
                totals.last_updated = new_totals.last_updated = now
    if totals.last_updated == now:
        data = msgspec.json.format(msgspec.json.encode(totals))
        write_atomic(root / "index.json", data, mode=PRIVATE_FILE_MODE, durable=False)
