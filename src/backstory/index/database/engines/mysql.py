"""MySQL 5.7.6 and later."""

from backstory.index.database.engines.information_schema import (
    InformationSchemaReader,
    MysqlDialect,
    get_server_info,
    select_rows,
)
from backstory.index.database.engines.mysql_session import open_session
from backstory.index.database.engines.protocol import Query, Rows, SchemaCatalog, SourceError
from backstory.index.database.sources import DatabaseSource


def read_catalog(source: DatabaseSource, location: str) -> SchemaCatalog:
    with open_session(source, location) as query:
        server = get_server_info(query)
        if server.is_mariadb:
            raise SourceError(
                "the server is MariaDB", "Run `backstory database source add --engine mariadb --replace`."
            )
        if server.version < (5, 7, 6):
            raise SourceError("the server is older than MySQL 5.7.6", "Point the DSN at a newer one.")
        dialect = MysqlDialect(
            default="COLUMN_DEFAULT",
            index_visible="IS_VISIBLE = 'YES'" if server.version >= (8, 0, 0) else "TRUE",
            index_expression="EXPRESSION" if server.version >= (8, 0, 13) else "NULL",
            read_checks=_read_checks if server.version >= (8, 0, 16) else lambda query: (),
        )
        return InformationSchemaReader(query, source, dialect).read(server)


def _read_checks(query: Query) -> Rows:
    """A check's name is unique in its database. The server would join these two in quadratic time."""
    rows = select_rows(query, "CONSTRAINT_NAME, CHECK_CLAUSE", "CHECK_CONSTRAINTS", "CONSTRAINT_SCHEMA")
    clauses: dict[str, str] = dict(rows)
    owners = select_rows(query, "TABLE_NAME, CONSTRAINT_NAME, CONSTRAINT_TYPE, ENFORCED", "TABLE_CONSTRAINTS")
    return [
        (table, name, clauses.get(name), enforced == "YES")
        for table, name, kind, enforced in owners
        if kind == "CHECK"
    ]
