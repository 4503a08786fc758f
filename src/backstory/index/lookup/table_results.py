"""The result types of table lookups, apart from the database code that hooks must not import."""

from msgspec import Struct


class AffectedCode(Struct):
    object_ref: str
    distance: int
    path: list[str]  # from the table to this file
    reason: str


class TableReport(Struct):
    object_ref: str
    entry: str  # empty if none is written
    state: str
    stale: bool
    next_step: str
    evidence: str
    changes: list[str]  # Since the entry was written; empty unless both versions are stored locally.
    related: list[AffectedCode]  # nearest first
    recheck: list[str]  # code linked directly, once the table has changed or gone
