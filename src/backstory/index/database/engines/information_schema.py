"""Reading `information_schema`, which MySQL and MariaDB share.

Rows are joined here and not in SQL, where the server would compare names without regard to case.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from backstory.index.database.engines.protocol import (
    FailureReason,
    Query,
    Rows,
    SchemaCatalog,
    SourceError,
    create_table_evidence,
)
from backstory.index.database.model import (
    CaseSemantics,
    CheckConstraint,
    Column,
    ForeignKey,
    IndexElement,
    KeyConstraint,
    Partition,
    PartitionDefinition,
    PropertyKind,
    SchemaDetail,
    TableEvidence,
    TableIndex,
    normalize_text,
)
from backstory.index.database.sources import DatabaseSource
from backstory.index.formats.table_refs import build_table_ref

_SYSTEM_NAMESPACES = ("information_schema", "mysql", "performance_schema", "sys")
_GRANT = re.compile(r"(GRANT|REVOKE) ([A-Z_, ]+) ON (?:\*|([`\"])(.+)\3)\.\* (?:TO|FROM) ")
_COLUMN_VISIBILITY_PRIVILEGES = {"ALL PRIVILEGES", "SELECT", "INSERT", "UPDATE", "REFERENCES"}
_HIDDEN_DEFINITION = "(the user may not see its definition)"


class ServerInfo(NamedTuple):
    text: str
    version: tuple[int, ...]
    lower_case_table_names: int

    @property
    def is_mariadb(self) -> bool:
        return "mariadb" in self.text.lower()


class MysqlDialect(NamedTuple):
    """The differences between MySQL and MariaDB: three SQL expressions and two query functions."""

    default: str
    index_visible: str
    index_expression: str
    read_checks: Callable[[Query], Rows]  # table, name, clause, and whether it is enforced
    # Each foreign key's update and delete action, for a table whose own are hidden from the user.
    read_hidden_actions: Callable[[Query, str], dict[str, tuple[str, str]]] = lambda query, table: {}


def select_rows(query: Query, columns: str, view: str, schema: str = "TABLE_SCHEMA") -> Rows:
    return query(f"SELECT {columns} FROM information_schema.{view} WHERE {schema} = DATABASE()")


def get_server_info(query: Query) -> ServerInfo:
    [(text, lower_case_table_names)] = query("SELECT VERSION(), @@lower_case_table_names")
    return ServerInfo(text, tuple(map(int, re.findall(r"\d+", text)[:3])), int(lower_case_table_names))


def _has_database_privilege(query: Query, database: str, server: ServerInfo) -> bool:
    """`information_schema` silently omits tables and columns on which the user has no privilege."""
    privileges: dict[str, set[str]] = {"GRANT": set(), "REVOKE": set()}
    for (line,) in query("SHOW GRANTS"):  # it includes the active roles
        if (grant := _GRANT.match(line)) and _matches_grant_pattern(grant[4] or "%", database, server):
            privileges[grant[1]].update(grant[2].split(", "))
    return bool((privileges["GRANT"] - privileges["REVOKE"]) & _COLUMN_VISIBILITY_PRIVILEGES)


def _matches_grant_pattern(pattern: str, database: str, server: ServerInfo) -> bool:
    wildcards = {"%": ".*", "_": "."}
    regex = "".join(wildcards.get(unit) or re.escape(unit[-1]) for unit in re.findall(r"\\+.|``|.", pattern))
    return bool(re.fullmatch(regex, database, re.IGNORECASE if server.lower_case_table_names else 0))


class InformationSchemaReader:
    def __init__(self, query: Query, source: DatabaseSource, dialect: MysqlDialect) -> None:
        self.query = query
        self._select = partial(select_rows, query)
        self.source = source
        self.dialect = dialect
        self.tables: dict[str, TableEvidence] = {}
        self.details: list[SchemaDetail] = []
        self._table_collations: dict[str, str] = {}

    def read(self, server: ServerInfo) -> SchemaCatalog:
        if self.source.database.lower() in _SYSTEM_NAMESPACES:
            raise SourceError("it names a system database", "Declare the application's database.")
        if not _has_database_privilege(self.query, self.source.database, server):
            raise SourceError(
                "the user lacks a privilege on the whole database, so the server would hide part of it",
                f"Grant it REFERENCES on {self.source.database}.*, which gives no access to rows.",
            )
        if self.source.selects_namespace(self.source.database):
            for step in (
                self._read_tables,
                self._read_columns,
                self._read_keys,
                self._read_checks,
                self._read_indexes,
                self._read_partitions,
            ):
                step()
            self._read_details()
        semantics = CaseSemantics("server_lower_case_table_names", server.lower_case_table_names)
        return SchemaCatalog(server.text, semantics, list(self.tables.values()), self.details)

    def _resolve_tables(self, rows: Rows) -> Iterator[tuple[Any, ...]]:
        """Rows of selected tables, with the table in place of its name."""
        return ((table, *row[1:]) for row in rows if (table := self.tables.get(row[0])))

    def _read_tables(self) -> None:
        for name, namespace, kind, comment, collation, storage_engine in self._select(
            "TABLE_NAME, TABLE_SCHEMA, TABLE_TYPE, TABLE_COMMENT, TABLE_COLLATION, ENGINE", "TABLES"
        ):
            if kind in ("BASE TABLE", "SYSTEM VERSIONED") and self.source.selects_table(name):
                table = self.tables[name] = create_table_evidence(self.source, namespace, name)
                self._table_collations[name] = collation
                self._add_detail("comment", table, "", comment)
                self._add_detail(PropertyKind.COLLATION, table, "", collation)
                if (kind, storage_engine) != ("BASE TABLE", "InnoDB"):
                    self._add_detail(PropertyKind.TABLE_OPTION, table, "", f"{kind} ENGINE={storage_engine}")

    def _read_columns(self) -> None:
        rows = self._select(
            "TABLE_NAME, ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, DATA_TYPE, IS_NULLABLE, "
            f"{self.dialect.default}, EXTRA, GENERATION_EXPRESSION, COLUMN_COMMENT, COLLATION_NAME",
            "COLUMNS",
        )
        for table, ordinal, name, native_type, data_type, *attributes in self._resolve_tables(rows):
            nullable, default, extra, expression, comment, collation = attributes
            column = Column(
                ordinal, name, _decode_text(native_type), _decode_text(data_type).lower(), nullable == "YES"
            )
            column.default_expression = None if default is None else _decode_text(default)
            column.auto_increment = "auto_increment" in extra
            if generated := re.search(r"(STORED|VIRTUAL) GENERATED", extra):
                column.generated, column.generation_expression = (
                    generated[1].lower(),
                    _decode_text(expression),
                )
            table.columns.append(column)
            self._add_detail("comment", table, name, comment)
            options = re.findall(r"on update [\w()]+|invisible", extra.lower())
            self._add_detail(PropertyKind.COLUMN_OPTION, table, name, ", ".join(options))
            if collation != self._table_collations[table.name]:
                self._add_detail(PropertyKind.COLLATION, table, name, collation)
        if not all(table.columns for table in self.tables.values()):
            raise SourceError.from_reason(FailureReason.SCHEMA_CHANGED)

    def _read_keys(self) -> None:
        rules = self._select(
            "TABLE_NAME, CONSTRAINT_NAME, UPDATE_RULE, DELETE_RULE",
            "REFERENTIAL_CONSTRAINTS",
            "CONSTRAINT_SCHEMA",
        )
        actions: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        for table, name, on_update, on_delete in rules:
            actions[table][name] = on_update, on_delete
        members = defaultdict(list)
        for table, name, schema, target, *member in self._select(
            "TABLE_NAME, CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, "
            "ORDINAL_POSITION, COLUMN_NAME, REFERENCED_COLUMN_NAME",
            "KEY_COLUMN_USAGE",
        ):
            members[table, name, schema, target].append(member)
        for table, name, schema, target in self._resolve_tables(list(members)):
            _, columns, targets = map(
                list, zip(*sorted(members[table.name, name, schema, target]), strict=True)
            )
            if target is None and name == "PRIMARY":
                table.primary_key = KeyConstraint(name, columns)
            elif target is None:
                table.unique_constraints.append(KeyConstraint(name, columns))
            else:
                if table.name not in actions:
                    actions[table.name] = self.dialect.read_hidden_actions(self.query, table.name)
                if (rule := actions[table.name].get(name)) is None:
                    raise SourceError.from_reason(FailureReason.SCHEMA_CHANGED)
                ref = build_table_ref(self.source.source_id, schema, target)
                table.foreign_keys.append(ForeignKey(name, columns, ref, targets, *map(str.lower, rule)))

    def _read_checks(self) -> None:
        for table, name, clause, is_enforced in self._resolve_tables(self.dialect.read_checks(self.query)):
            table.checks.append(CheckConstraint(name, _decode_text(clause)))
            if not is_enforced:
                self._add_detail(PropertyKind.CONSTRAINT, table, name, "NOT ENFORCED")

    def _read_indexes(self) -> None:
        rows = self._select(
            f"TABLE_NAME, INDEX_NAME, NON_UNIQUE, {self.dialect.index_visible}, INDEX_TYPE, SEQ_IN_INDEX, "
            f"COLUMN_NAME, {self.dialect.index_expression}, SUB_PART, COLLATION",
            "STATISTICS",
        )
        indexes: dict[tuple[str, str], TableIndex] = {}
        for (
            table,
            name,
            non_unique,
            visible,
            method,
            ordinal,
            column,
            expression,
            prefix,
            order,
        ) in self._resolve_tables(rows):
            if (index := indexes.get((table.name, name))) is None:
                index = indexes[table.name, name] = TableIndex(
                    name=name,
                    unique=not int(non_unique),
                    primary=name == "PRIMARY",
                    visible=bool(visible),
                    method=method.lower(),
                    elements=[],
                )
                table.indexes.append(index)
            index.elements.append(
                IndexElement(ordinal, column, _decode_text(expression) or None, prefix, order == "D")
            )
            index.elements.sort(key=lambda element: element.position)
            if expression:  # its key is listed with the plain columns alone, and those are not unique
                table.unique_constraints = [key for key in table.unique_constraints if key.name != name]

    def _read_partitions(self) -> None:
        rows = self._select(
            "TABLE_NAME, PARTITION_NAME, PARTITION_ORDINAL_POSITION, PARTITION_DESCRIPTION, "
            "PARTITION_METHOD, PARTITION_EXPRESSION, "
            "SUBPARTITION_METHOD, SUBPARTITION_EXPRESSION, SUBPARTITION_ORDINAL_POSITION",
            "PARTITIONS",
        )
        for (
            table,
            name,
            ordinal,
            bound,
            method,
            key,
            sub_method,
            sub_key,
            sub_ordinal,
        ) in self._resolve_tables(rows):
            if name is not None and sub_ordinal in (None, 1):
                subpartition_clause = (
                    f" SUBPARTITION BY {sub_method} ({_decode_text(sub_key)})" if sub_method else ""
                )
                table.partition = table.partition or Partition(
                    True, method.lower(), _decode_text(key) + subpartition_clause
                )
                table.partition.definitions.append(PartitionDefinition(name, ordinal, _decode_text(bound)))

    def _read_details(self) -> None:
        namespace = self.source.database
        for name, text in self._select("TABLE_NAME, VIEW_DEFINITION", "VIEWS"):
            if self.source.selects_table(name):
                identifiers = {
                    word.replace("``", "`") for word in re.findall(r"`((?:[^`]|``)+)`", _decode_text(text))
                }
                table_refs = sorted(
                    self.tables[table].object_ref for table in identifiers & self.tables.keys()
                )
                self.details.append(
                    SchemaDetail(
                        "view", namespace, name, _decode_text(text) or _HIDDEN_DEFINITION, table_refs
                    )
                )
        for name, kind, body in self._select(
            "ROUTINE_NAME, ROUTINE_TYPE, ROUTINE_DEFINITION", "ROUTINES", "ROUTINE_SCHEMA"
        ):
            self.details.append(
                SchemaDetail(
                    "routine", namespace, f"{kind.lower()} {name}", _decode_text(body) or _HIDDEN_DEFINITION
                )
            )
        triggers = self._select(
            "EVENT_OBJECT_TABLE, TRIGGER_NAME, ACTION_TIMING, EVENT_MANIPULATION, ACTION_STATEMENT",
            "TRIGGERS",
            "EVENT_OBJECT_SCHEMA",
        )
        for table, name, timing, event, body in self._resolve_tables(triggers):
            self._add_detail(
                "trigger", table, name, f"{timing} {event} {_decode_text(body) or _HIDDEN_DEFINITION}"
            )

    def _add_detail(self, kind: str, table: TableEvidence, member: str, text: str | bytes) -> None:
        if text:
            name = f"{table.name}.{member}" if member else table.name
            self.details.append(
                SchemaDetail(kind, table.namespace, name, _decode_text(text), [table.object_ref])
            )


def _decode_text(value: str | bytes | None) -> str:
    """MySQL 8 keeps some catalog text in binary columns."""
    return normalize_text(value.decode(errors="replace") if isinstance(value, bytes) else value)
