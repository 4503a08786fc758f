"""Render evidence as short lines of text."""

import re
from collections.abc import Iterator

from backstory.index.database.model import (
    Column,
    ForeignKey,
    IndexElement,
    Partition,
    TableEvidence,
    TableIndex,
)
from backstory.index.formats import table_refs


def render_table(table: TableEvidence) -> list[str]:
    keys = [("primary key", table.primary_key), *(("unique", key) for key in table.unique_constraints)]
    key_columns = {key.name: key.columns for _, key in keys if key}
    lines = [
        *map(_render_column, table.columns),
        *(f"{kind} {_quote_name(key.name)} {_quote_names(key.columns)}" for kind, key in keys if key),
        *map(_render_foreign_key, table.foreign_keys),
        *(
            f"check {_quote_name(check.name)} {check.expression.removeprefix('CHECK ')}"
            for check in table.checks
        ),
        *(
            _render_index(index)
            for index in table.indexes
            if not _is_constraint_index(index, key_columns.get(index.name))
        ),
        *(_render_partition(table.partition) if table.partition else ()),
    ]
    return [line.replace("\n", r"\n") for line in lines]


def render_table_diff(old: TableEvidence | None, new: TableEvidence | None) -> list[str]:
    """Return no lines unless both `old` and `new` are available."""
    return diff_lines(render_table(old), render_table(new)) if old and new else []


def diff_lines(old: list[str], new: list[str]) -> list[str]:
    """Return removed lines prefixed with `-` and added lines prefixed with `+`."""
    from difflib import unified_diff

    lines = list(unified_diff(old, new, n=0))[2:]
    return [f"{line[0]} {line[1:]}" for line in lines if line[0] in "+-"]


def _render_column(column: Column) -> str:
    default = column.default_expression
    if column.serial and (default or "").startswith("nextval("):
        default = None
    parts = [
        _quote_name(column.name),
        column.native_type,
        "" if column.nullable else "not null",
        "" if default is None else "default " + (default or "''"),
        "serial" if column.serial else "",
        "auto_increment" if column.auto_increment else "",
        column.identity and f"identity {column.identity.lower()}",
        column.generated and f"generated {column.generated.lower()} as {column.generation_expression}",
    ]
    return " ".join(filter(None, parts))


def _render_foreign_key(key: ForeignKey) -> str:
    actions = (("update", key.update_action), ("delete", key.delete_action))
    rules = "".join(f" on {event} {action}" for event, action in actions if action != "no action")
    target = f"{table_refs.to_readable_ref(key.referenced_object)} {_quote_names(key.referenced_columns)}"
    return f"foreign key {_quote_name(key.name)} {_quote_names(key.columns)} references {target}{rules}"


def _is_constraint_index(index: TableIndex, columns: list[str] | None) -> bool:
    key_elements = [IndexElement(position, column) for position, column in enumerate(columns or (), 1)]
    return index.elements == key_elements and index.visible is not False and index.method == "btree"


def _render_index(index: TableIndex) -> str:
    keys = ", ".join(_render_element(element) for element in index.elements if not element.included)
    included = ", ".join(_render_element(element) for element in index.elements if element.included)
    parts = [
        "unique index" if index.unique else "index",
        _quote_name(index.name),
        "" if index.method in ("", "btree") else f"using {index.method}",
        f"({keys})",
        included and f"include ({included})",
        index.predicate and f"where {index.predicate}",
        "invisible" if index.visible is False else "",
    ]
    return " ".join(filter(None, parts))


def _render_element(element: IndexElement) -> str:
    prefix = f"({element.prefix_length})" if element.prefix_length else ""
    return (element.expression or _quote_name(element.column or "")) + prefix + " desc" * element.descending


def _render_partition(partition: Partition) -> Iterator[str]:
    if partition.parent_object:
        yield f"partition of {table_refs.to_readable_ref(partition.parent_object)} {partition.bound}"
    if partition.partitioned:
        includes_method = partition.expression.lower().startswith(f"{partition.method} (")
        yield f"partitioned by {'' if includes_method else partition.method + ' '}{partition.expression}"
    for child in partition.child_objects:
        yield f"partition {table_refs.to_readable_ref(child)}"
    for definition in partition.definitions:
        yield f"partition {_quote_name(definition.name)} {definition.description}".rstrip()


def _quote_names(names: list[str]) -> str:
    return f"({', '.join(map(_quote_name, names))})"


def _quote_name(name: str) -> str:
    return name if re.fullmatch(r"[\w$]+", name) else '"' + name.replace('"', '""') + '"'
