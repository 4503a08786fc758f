"""A local log of the tokens that the index has delivered to agents."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec

from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join, write_atomic
from backstory.index.formats.paths import (
    LOCAL_DIRECTORY,
    ensure_local_directory,
    has_index,
    read_index_config,
    read_index_file,
)

_LOG_FILE = "ledger.jsonl"
_MAX_LOG_BYTES = 256 << 10


class _UsageEvent(msgspec.Struct):
    op: str
    tokens: int
    calls: int = 1
    ts: int = 0


class UsageTotals(msgspec.Struct):
    calls: int = 0
    tokens: int = 0
    by_operation: dict[str, int] = {}


def record_usage(root: Path, operation: str, token_count: int) -> None:
    """Append an event. The log is informational, so write errors are ignored."""
    with suppress(OSError, BackstoryError):
        if not has_index(root) or read_index_config(root, local=True).get("ledger_enabled") is False:
            return
        path = safe_join(ensure_local_directory(root), _LOG_FILE)
        with path.open("ab") as file:
            file.write(msgspec.json.encode(_UsageEvent(operation, token_count, ts=int(time.time()))) + b"\n")
            needs_compaction = file.tell() > _MAX_LOG_BYTES
        if needs_compaction:
            write_atomic(path, msgspec.json.Encoder().encode_lines(_sum_by_operation(root)), durable=False)


def get_usage_totals(root: Path) -> UsageTotals:
    events = _sum_by_operation(root)
    by_operation = {event.op: event.tokens for event in events}
    return UsageTotals(sum(event.calls for event in events), sum(by_operation.values()), by_operation)


def _sum_by_operation(root: Path) -> list[_UsageEvent]:
    """Return one summed event for each operation. Malformed lines are skipped."""
    sums: dict[str, _UsageEvent] = {}
    decode = msgspec.json.Decoder(_UsageEvent).decode
    for line in (read_index_file(root, f"{LOCAL_DIRECTORY}/{_LOG_FILE}") or b"").split(b"\n"):
        with suppress(ValueError, RecursionError):
            event = decode(line)
            total = sums.setdefault(event.op, _UsageEvent(event.op, 0, 0))
            total.calls, total.tokens, total.ts = (
                total.calls + event.calls,
                total.tokens + event.tokens,
                event.ts,
            )
    return list(sums.values())
