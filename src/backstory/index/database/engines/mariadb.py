"""MariaDB 10.3.10 and later."""

import re

from backstory.index.database.engines.information_schema import (
    InformationSchemaReader,
    MysqlDialect,
    get_server_info,
    select_rows,
)
from backstory.index.database.engines.mysql_session import open_session
from backstory.index.database.engines.protocol import Query, Rows, SchemaCatalog, SourceError
from backstory.index.database.sources import DatabaseSource

_ACTION = "(CASCADE|SET NULL|SET DEFAULT|NO ACTION|RESTRICT)"
_FOREIGN_KEY = re.compile(
    rf"^  CONSTRAINT `((?:[^`]|``)+)` FOREIGN KEY .*\)(?: ON DELETE {_ACTION})?(?: ON UPDATE {_ACTION})?,?$",
    re.MULTILINE,
)


def read_catalog(source: DatabaseSource, location: str) -> SchemaCatalog:
    with open_session(source, location) as query:
        server = get_server_info(query)
        if not server.is_mariadb:
            raise SourceError(
                "the server is MySQL", "Run `backstory database source add --engine mysql --replace`."
            )
        if server.version < (10, 3, 10):
            raise SourceError("the server is older than MariaDB 10.3.10", "Point the DSN at a newer one.")
        dialect = MysqlDialect(
            default="NULLIF(COLUMN_DEFAULT, 'NULL')",  # it quotes literals, so the bare word means none
            index_visible="IGNORED = 'NO'" if server.version >= (10, 6, 0) else "TRUE",
            index_expression="NULL",
            read_checks=_read_checks,
            read_hidden_actions=_read_foreign_key_actions,
        )
        return InformationSchemaReader(query, source, dialect).read(server)


def _read_checks(query: Query) -> Rows:
    return select_rows(
        query, "TABLE_NAME, CONSTRAINT_NAME, CHECK_CLAUSE, TRUE", "CHECK_CONSTRAINTS", "CONSTRAINT_SCHEMA"
    )


def _read_foreign_key_actions(query: Query, table: str) -> dict[str, tuple[str, str]]:
    """MariaDB's catalogs hide these from a user who has only SELECT. A table's definition does not."""
    quoted = table.replace("`", "``")
    [(_, sql)] = query(
        f"SET STATEMENT sql_mode = '', sql_quote_show_create = 1 FOR SHOW CREATE TABLE `{quoted}`"
    )
    return {
        name.replace("``", "`"): (on_update or "RESTRICT", on_delete or "RESTRICT")
        for name, on_delete, on_update in _FOREIGN_KEY.findall(sql)
    }
