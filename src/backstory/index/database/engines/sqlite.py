"""SQLite files, through the standard library."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from time import monotonic
from typing import Any

from backstory.core.files import build_sqlite_uri
from backstory.index.database.engines.protocol import (
    FailureReason,
    SchemaCatalog,
    SourceError,
    create_table_evidence,
)
from backstory.index.database.engines.sqlite_ddl import (
    extract_identifiers,
    parse_create_index,
    parse_create_table,
)
from backstory.index.database.model import (
    CaseSemantics,
    Column,
    ForeignKey,
    IndexElement,
    KeyConstraint,
    SchemaDetail,
    TableEvidence,
    TableIndex,
    normalize_text,
)
from backstory.index.database.sources import DatabaseSource
from backstory.index.formats.table_refs import build_table_ref

_NAMESPACE = "main"
_MAGIC = b"SQLite format 3\0"
_AFFINITIES = {
    "INT": "integer",
    "CHAR|CLOB|TEXT": "text",
    "BLOB|^$": "blob",
    "REAL|FLOA|DOUB": "real",
    "": "numeric",
}
_GENERATED = {2: "virtual", 3: "stored"}
# The storage behind a full-text or R-tree table.
_SHADOW_TABLE_SUFFIXES = (
    "config",
    "content",
    "data",
    "docsize",
    "idx",
    "node",
    "parent",
    "rowid",
    "segdir",
    "segments",
    "stat",
)
# A virtual table has no root page, and inspecting it would run its module.
_IS_ORDINARY_TABLE = "m.type = 'table' AND m.rootpage > 0"


def read_catalog(source: DatabaseSource, location: str) -> SchemaCatalog:
    path = Path(location)
    is_checkpointed = _is_checkpointed(path)
    initial_mtime_ns = path.stat().st_mtime_ns
    uri = build_sqlite_uri(path, f"mode=ro&immutable={int(is_checkpointed)}")
    deadline_time = monotonic() + source.query_timeout_seconds
    try:
        with closing(sqlite3.connect(uri, timeout=source.connect_timeout_seconds, uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.set_progress_handler(lambda: monotonic() > deadline_time, 10_000)
            connection.executescript("PRAGMA query_only = ON; BEGIN")
            catalog = _SqliteCatalogReader(connection, source).read()
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_INTERRUPT):
            raise SourceError.from_reason(FailureReason.QUERY_TIMEOUT) from None
        raise SourceError(f"SQLite cannot read the file ({error})", "Check it with sqlite3.") from None
    if is_checkpointed and path.stat().st_mtime_ns != initial_mtime_ns:
        raise SourceError.from_reason(FailureReason.SCHEMA_CHANGED)
    return catalog


def _is_checkpointed(path: Path) -> bool:
    """Detect WAL mode without a WAL file. A normal read would create two files next to `path`."""
    if not path.is_file():
        raise SourceError("its file does not exist", "Check the source's path.")
    with path.open("rb") as file:
        header = file.read(20)
    if not header.startswith(_MAGIC):
        raise SourceError("its file is empty or is not a SQLite database", "Check the source's path.")
    return header[18:19] == b"\2" and not os.path.lexists(f"{path}-wal")


class _SqliteCatalogReader:
    def __init__(self, connection: sqlite3.Connection, source: DatabaseSource) -> None:
        self.connection = connection
        self.source = source
        self.objects = connection.execute(
            "SELECT type, name, tbl_name, rootpage, sql FROM sqlite_master"
        ).fetchall()
        self.sql = {name: sql for kind, name, _, _, sql in self.objects if kind != "trigger"}
        self.tables: dict[str, TableEvidence] = {}  # by lower-case name, selected or not
        self.details: list[SchemaDetail] = []

    def read(self) -> SchemaCatalog:
        self._read_columns()
        self._read_indexes()
        self._read_foreign_keys()
        virtual = [name for kind, name, _, root_page, _ in self.objects if kind == "table" and not root_page]
        shadows = {f"{name}_{suffix}" for name in virtual for suffix in _SHADOW_TABLE_SUFFIXES}
        self.tables = {
            key: table
            for key, table in self.tables.items()
            if self._is_selected(table.name) and table.name not in shadows
        }
        self._read_details()
        details = [
            detail
            for detail in self.details
            if detail.kind != "table option" or _fold_case(detail.name) in self.tables
        ]
        semantics = CaseSemantics("preserve_ascii_case_insensitive")
        return SchemaCatalog(sqlite3.sqlite_version, semantics, list(self.tables.values()), details)

    def _is_selected(self, name: str) -> bool:
        is_selected = self.source.selects_namespace(_NAMESPACE) and self.source.selects_table(name)
        return is_selected and not name.startswith("sqlite_")

    def _query_groups(self, sql: str, width: int) -> Iterator[tuple[Any, list[Any]]]:
        """Runs of rows that share their first `width` values, and the rest of each row."""
        for key, rows in groupby(self.connection.execute(sql), itemgetter(*range(width))):
            yield key, [row[width:] for row in rows]

    def _read_columns(self) -> None:
        for name, rows in self._query_groups(
            'SELECT m.name, c.cid, c.name, c.type, c."notnull", c.dflt_value, c.hidden, c.pk '
            f"FROM sqlite_master m, pragma_table_xinfo(m.name) c WHERE {_IS_ORDINARY_TABLE} ORDER BY 1, 2",
            1,
        ):
            table = self.tables[_fold_case(name)] = create_table_evidence(self.source, _NAMESPACE, name)
            syntax = parse_create_table(self.sql[name])
            for position, column_name, declared, required, default, hidden, in_key in rows:
                column = Column(
                    position + 1, column_name, normalize_text(declared), _get_affinity(declared), not required
                )
                column.default_expression = None if default is None else normalize_text(default)
                column.auto_increment = syntax.autoincrement and bool(in_key)
                column.generated = _GENERATED.get(hidden, "")
                column.generation_expression = syntax.generation_expressions.get(position, "")
                table.columns.append(column)
            if key := sorted((row[-1], row[1]) for row in rows if row[-1]):
                table.primary_key = KeyConstraint(
                    "sqlite_primary_key", [column_name for _, column_name in key]
                )
            table.checks = syntax.checks
            if syntax.options:
                self.details.append(
                    SchemaDetail("table option", _NAMESPACE, name, syntax.options, [table.object_ref])
                )

    def _read_indexes(self) -> None:
        for (table_name, name, unique, origin), rows in self._query_groups(
            'SELECT m.name, i.name, i."unique", i.origin, c.seqno, c.name, c."desc" FROM sqlite_master m, '
            f"pragma_index_list(m.name) i, pragma_index_xinfo(i.name) c WHERE {_IS_ORDINARY_TABLE} AND c.key "
            "ORDER BY 1, 2, 5",
            4,
        ):
            table = self.tables[_fold_case(table_name)]
            texts, predicate = parse_create_index(self.sql[name]) if origin == "c" else ([], "")
            elements = [
                IndexElement(
                    position + 1,
                    column,
                    texts[position] if column is None else None,
                    descending=bool(descending),
                )
                for position, column, descending in rows
            ]
            index = TableIndex(
                name=name, unique=bool(unique), primary=origin == "pk", method="btree", elements=elements
            )
            index.predicate = predicate
            table.indexes.append(index)
            if origin == "u":
                table.unique_constraints.append(KeyConstraint(name, [row[1] for row in rows]))
        for table in self.tables.values():
            # A primary key with no index is the row id, which is never NULL.
            if table.primary_key and not any(index.primary for index in table.indexes):
                for column in table.columns:
                    column.nullable &= column.name not in table.primary_key.columns

    def _read_foreign_keys(self) -> None:
        for (table_name, number, target_name, on_update, on_delete), rows in self._query_groups(
            'SELECT m.name, k.id, k."table", k.on_update, k.on_delete, k.seq, k."from", k."to" '
            f"FROM sqlite_master m, pragma_foreign_key_list(m.name) k WHERE {_IS_ORDINARY_TABLE} ORDER BY 1, "
            f"2, 6",
            5,
        ):
            target = self.tables.get(_fold_case(target_name))
            implied = target.primary_key.columns if target and target.primary_key else []
            key = ForeignKey(
                f"sqlite_foreign_key_{number}",
                [row[1] for row in rows],
                build_table_ref(self.source.source_id, _NAMESPACE, target.name if target else target_name),
                [row[2] for row in rows if row[2] is not None] or implied,
                on_update.lower(),
                on_delete.lower(),
            )
            self.tables[_fold_case(table_name)].foreign_keys.append(key)

    def _read_details(self) -> None:
        for kind, name, owner, root_page, sql in self.objects:
            if not root_page and kind != "index" and self._is_selected(owner):
                identifiers = {_fold_case(word) for word in extract_identifiers(sql)}
                tables = sorted(self.tables[key].object_ref for key in identifiers & self.tables.keys())
                label = "virtual table" if kind == "table" else kind
                self.details.append(SchemaDetail(label, _NAMESPACE, name, normalize_text(sql), tables))


def _get_affinity(declared: str) -> str:
    return next(name for pattern, name in _AFFINITIES.items() if re.search(pattern, declared.upper()))


def _fold_case(name: str) -> str:
    """SQLite ignores the case of ASCII letters alone."""
    return name.encode().lower().decode()
