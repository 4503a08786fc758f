"""Summarize the connected agents, this repository's history and records, and its index.

Use `doctor` to diagnose a problem, and `verify` to list the files whose entries are stale.

Examples:
  backstory status
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import datetime

from msgspec import structs

from backstory.agents import AGENT_SPECS
from backstory.cli.output import print_json, print_result
from backstory.core.text import format_count
from backstory.index.retrieval.status import IndexStatus
from backstory.setup.status import HistorySummary, ProductStatus, get_product_status


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    status = get_product_status(args.repo)
    if not args.json:
        print_result(args, status, _render_status)
        return
    # Scripts rely on the index's keys being at the top level.
    no_index = dict.fromkeys(IndexStatus.__struct_encode_fields__) | {"result": "not_initialized"}
    index_fields = structs.asdict(status.index) if status.index else no_index
    print_json(index_fields | {"agents": status.agents, "history": status.history, "records": status.records})


def _render_status(status: ProductStatus) -> Iterator[str]:
    records = status.records
    agents = [
        AGENT_SPECS[name].display_name + ("" if is_connected else " (not connected)")
        for name, is_connected in status.agents.items()
    ]
    install_hint = "" if all(status.agents.values()) else ". Run `backstory install`"
    yield f"Agents     {', '.join(agents) or 'none found'}{install_hint}"
    yield f"History    {_format_history(status.history)}"
    counts = [
        format_count(records.open_tasks, "open task"),
        format_count(records.open_failures, "open failure"),
    ]
    yield f"Records    {', '.join(counts)}; {'shared through Git' if records.shared else 'local only'}"
    if status.index:
        yield from _render_index(status.index)
    else:
        yield "Index      none (optional). `backstory init --index` starts one"
    for warning in (*status.history.warnings, *records.warnings):
        yield f"Warning    {warning} See `backstory doctor`."


def _format_history(history: HistorySummary) -> str:
    text = f"{format_count(history.sessions, 'session')} in this repository"
    if history.last_session_at:
        text += f", the latest on {datetime.fromisoformat(history.last_session_at).astimezone():%Y-%m-%d}"
    text += f"; {format_count(history.logs_found, 'log')} on this machine"
    return f"{text}, {history.logs_pending:,} to read with `backstory sync`" if history.logs_pending else text


def _render_index(index: IndexStatus) -> Iterator[str]:
    tables = f", and {format_count(index.tables, 'table')}" if index.tables else ""
    delivered = format_count(index.ledger.tokens, "token")
    yield f"Index      {index.result} ({index.locale})"
    yield f"  Entries    {index.entries:,} for {format_count(index.files, 'file')}{tables}"
    yield f"  Drift      {index.missing:,} missing, {index.stale:,} stale, {index.orphan:,} orphaned"
    yield f"  Size       {format_count(index.tokens, 'token')} in {format_count(index.chunks, 'chunk')}"
    yield f"  Delivered  {delivered} in {format_count(index.ledger.calls, 'call')}"
    yield from (f"  Reported   {key}: {note}" for key, note in index.reports.items())
    for problem in index.problems:
        yield f"  {problem.severity.title():<11}{problem.cause} {problem.fix}"
