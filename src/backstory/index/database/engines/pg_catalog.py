"""Turning rows of `pg_catalog` into evidence, for PostgreSQL and openGauss."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from backstory.index.database import model
from backstory.index.database.engines import pg_queries as queries
from backstory.index.database.engines.protocol import (
    FailureReason,
    Rows,
    SchemaCatalog,
    SourceError,
    create_table_evidence,
)
from backstory.index.database.model import Column, SchemaDetail, normalize_text
from backstory.index.database.sources import DatabaseSource
from backstory.index.formats.table_refs import build_table_ref

# Runs several queries and yields the rows of each, so that the server can run ahead of the client.
BatchQuery = Callable[[list[str]], Iterable[Rows]]
RowHandlers = dict[str, Callable[[Rows], None]]

_CASE_SEMANTICS = model.CaseSemantics("preserve_quoted_fold_unquoted_lower")
_ACTIONS = {"a": "no action", "r": "restrict", "c": "cascade", "n": "set null", "d": "set default"}
_IDENTITIES = {"a": "ALWAYS", "d": "BY DEFAULT"}
_SQLSTATES = {
    "28": FailureReason.LOGIN,
    "3D000": FailureReason.NO_DATABASE,
    "42501": FailureReason.PRIVILEGES,
    "57014": FailureReason.QUERY_TIMEOUT,
    "55P03": FailureReason.QUERY_TIMEOUT,
    "57P": FailureReason.CONNECTION_LOST,
    "08": FailureReason.CONNECTION_LOST,
}


class PgDialect(NamedTuple):
    """The differences between PostgreSQL and openGauss, as SQL over `pg_attribute a` and `pg_index i`."""

    origin: str  # "g" for a generated column, or the kind of an identity
    visible: str
    system_namespaces: frozenset[str] = frozenset()


class Relation(NamedTuple):
    namespace: str
    name: str
    kind: str
    selected: bool


def translate_sqlstate(sqlstate: str) -> SourceError:
    for prefix, reason in _SQLSTATES.items():
        if sqlstate.startswith(prefix):
            return SourceError.from_reason(reason)
    return SourceError(f"the server refused a catalog query (SQLSTATE {sqlstate})", "See the server's log.")


class PgCatalogReader:
    """Loads all relations first, including unselected ones, which keys and partitions may reference."""

    def __init__(self, batch: BatchQuery, source: DatabaseSource, dialect: PgDialect) -> None:
        self.batch = batch
        self.source = source
        self.dialect = dialect
        namespaces, relations = batch([queries.NAMESPACES, queries.RELATIONS])
        self.namespaces = self._select_namespaces(namespaces)
        self.relations = {
            oid: Relation(
                namespace, name, kind, namespace_oid in self.namespaces and source.selects_table(name)
            )
            for oid, namespace_oid, namespace, name, kind in relations
        }
        self.tables = {
            oid: create_table_evidence(source, relation.namespace, relation.name)
            for oid, relation in self.relations.items()
            if relation.selected and relation.kind in "rp"
        }
        self._details: list[SchemaDetail] = []
        self._types: dict[int, tuple[str, bool]] = {}
        self._columns: dict[int, dict[int, Column]] = defaultdict(dict)

    def get_ref(self, oid: int) -> str:
        relation = self.relations[oid]
        return build_table_ref(self.source.source_id, relation.namespace, relation.name)

    def read(self, server_version: str, engine_handlers: RowHandlers) -> SchemaCatalog:
        """`engine_handlers` maps engine-specific queries to their row handlers."""
        handlers = engine_handlers | {
            queries.TYPES: self._add_types,
            queries.COLUMNS: self._add_columns,
            queries.REFERENCED_COLUMNS: self._add_referenced_columns,
            queries.INDEXES: self._add_indexes,
            queries.CONSTRAINTS: self._add_constraints,
            queries.DEFAULTS: self._add_defaults,
            queries.SEQUENCE_OWNERS: self._add_sequence_owners,
            queries.VIEWS: self._add_views,
            queries.ROUTINES: self._add_routines,
            queries.TRIGGERS: lambda rows: self.add_members("trigger", rows),
            queries.COMMENTS: lambda rows: self.add_members("comment", rows),
        }
        parameters = self.dialect._asdict() | {
            "tables": _build_oid_filter(self.tables),
            "relations": _build_oid_filter(
                oid for oid, relation in self.relations.items() if relation.selected
            ),
            "namespaces": _build_oid_filter(self.namespaces),
        }
        results = self.batch([sql.format_map(parameters) for sql in handlers])
        for handler, rows in zip(handlers.values(), results, strict=True):
            handler(rows)
        return SchemaCatalog(server_version, _CASE_SEMANTICS, list(self.tables.values()), self._details)

    def _select_namespaces(self, rows: Rows) -> dict[int, str]:
        system = {"information_schema", *self.dialect.system_namespaces}
        rows = [row for row in rows if row[1] not in system and not row[1].startswith("pg_")]
        present = {name for _, name, _ in rows}
        # `namespaces` defaults to "public" even if the user gave only globs.
        required = set(self.source.namespaces) - ({"public"} if self.source.include_namespaces else set())
        if missing := sorted(filter(self.source.selects_namespace, required - present)):
            raise SourceError(f"the database has no schema {missing[0]!r}", "Check the source's namespaces.")
        rows = [row for row in rows if self.source.selects_namespace(row[1])]
        if inaccessible := [name for _, name, usable in rows if not usable]:
            raise SourceError(f"the user lacks a privilege on schema {inaccessible[0]!r}", "Grant it USAGE.")
        return {oid: name for oid, name, _ in rows}

    def _add_types(self, rows: Rows) -> None:
        self._types = {oid: (name.lower(), required) for oid, name, required in rows}

    def _add_columns(self, rows: Rows) -> None:
        types, columns = self._types, self._columns
        for oid, number, name, native, type_oid, required, origin in rows:
            canonical, type_required = types.get(type_oid, ("user-defined", False))
            column = columns[oid][number] = Column(
                number, name, native, canonical, not (required or type_required)
            )
            if origin == "g":
                column.generated = "ALWAYS"
            elif origin:
                column.identity = _IDENTITIES[origin]
        for oid, table in self.tables.items():
            table.columns += columns[oid].values()

    def _add_referenced_columns(self, rows: Rows) -> None:
        for oid, number, name in rows:
            self._columns[oid][number] = Column(number, name, "", "", True)

    def _add_defaults(self, rows: Rows) -> None:
        for oid, number, expression in rows:
            column = self._columns[oid][number]
            if column.generated:
                column.generation_expression = _require_text(expression)
            else:
                column.default_expression = _require_text(expression)

    def _add_sequence_owners(self, rows: Rows) -> None:
        for oid, number in rows:
            if column := self._columns[oid].get(number):
                column.serial = True

    def _add_constraints(self, rows: Rows) -> None:
        for oid, name, kind, numbers, target, target_numbers, on_update, on_delete, definition in rows:
            table = self.tables[oid]
            if kind == "c":
                table.checks.append(model.CheckConstraint(name, _require_text(definition)))
            elif kind == "p":
                table.primary_key = model.KeyConstraint(name, self._get_column_names(oid, numbers))
            elif kind == "u":
                table.unique_constraints.append(
                    model.KeyConstraint(name, self._get_column_names(oid, numbers))
                )
            elif kind == "f":
                link = (
                    self._get_column_names(oid, numbers),
                    self.get_ref(target),
                    self._get_column_names(target, target_numbers),
                )
                table.foreign_keys.append(
                    model.ForeignKey(name, *link, _ACTIONS[on_update], _ACTIONS[on_delete])
                )

    def _get_column_names(self, oid: int, numbers: str) -> list[str]:
        columns = self._columns[oid]
        return [columns[int(number)].name for number in numbers[1:-1].split(",")]

    def _add_indexes(self, rows: Rows) -> None:
        for oid, name, unique, primary, visible, method, numbers, flags, keys, texts, partial, where in rows:
            columns, options = self._columns[oid], flags.split()
            index = model.TableIndex(
                name=name, unique=unique, primary=primary, visible=visible, method=method, elements=[]
            )
            for position, number in enumerate(numbers.split()):
                element = model.IndexElement(position + 1)
                if number == "0":
                    element.expression = _require_text(texts[position])
                else:
                    element.column = columns[int(number)].name
                element.included = position >= keys
                element.descending = position < keys and int(options[position]) % 2 == 1
                index.elements.append(element)
            if partial:
                index.predicate = _require_text(where)
            self.tables[oid].indexes.append(index)

    def _add_views(self, rows: Rows) -> None:
        for oid, text, table_oids in rows:
            self._add_detail(
                "view" if self.relations[oid].kind == "v" else "materialized view", oid, "", text, table_oids
            )

    def _add_routines(self, rows: Rows) -> None:
        for namespace_oid, name, arguments, result, body in rows:
            text = (f"returns {result}\n" if result else "") + normalize_text(body)
            self._details.append(
                SchemaDetail("routine", self.namespaces[namespace_oid], f"{name}({arguments or ''})", text)
            )

    def add_members(self, kind: str, rows: Rows) -> None:
        for oid, member, text in rows:
            self._add_detail(kind, oid, member, _require_text(text), [oid])

    def _add_detail(
        self, kind: str, oid: int, member: str | None, text: str, table_oids: Iterable[int]
    ) -> None:
        relation = self.relations[oid]
        name = f"{relation.name}.{member}" if member else relation.name
        tables = sorted(
            self.tables[table_oid].object_ref for table_oid in table_oids if table_oid in self.tables
        )
        self._details.append(SchemaDetail(kind, relation.namespace, name, normalize_text(text), tables))


def _build_oid_filter(oids: Iterable[int]) -> str:
    return f"IN (SELECT pg_catalog.unnest('{{{','.join(map(str, oids))}}}'::pg_catalog.oid[]))"


def _require_text(text: str | None) -> str:
    """The server renders from its latest catalogs, so NULL means that the object was just dropped."""
    if text is None:
        raise SourceError.from_reason(FailureReason.SCHEMA_CHANGED)
    return normalize_text(text)
