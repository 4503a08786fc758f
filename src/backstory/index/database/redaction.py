"""Redact evidence. A default, a check or a predicate can contain any literal."""

from collections.abc import Iterator

from backstory.core.redaction import redact_all
from backstory.index.database.model import EvidenceStruct, SchemaDetail, TableEvidence


def redact_tables(tables: list[TableEvidence]) -> set[str]:
    """Redact `tables` in place and return the refs of those that contained a secret."""
    text_fields = [
        (table.object_ref, *text_field) for table in tables for text_field in _iter_text_fields(table)
    ]
    texts = list({label + text for _, _, _, label, text in text_fields})
    redacted = {
        before: after for before, after in zip(texts, redact_all(texts), strict=True) if before != after
    }
    changed_refs = set()
    for ref, record, field, label, text in text_fields if redacted else ():
        if after := redacted.get(label + text):
            setattr(record, field, after.removeprefix(label))
            changed_refs.add(ref)
    return changed_refs


def redact_details(details: list[SchemaDetail]) -> None:
    texts = redact_all([text for detail in details for text in (detail.name, detail.text)])
    for detail, name, text in zip(details, texts[::2], texts[1::2], strict=True):
        detail.name, detail.text = name, text


def _iter_text_fields(table: TableEvidence) -> Iterator[tuple[EvidenceStruct, str, str, str]]:
    """Yield (struct, field name, context for the redactor, text) for each free-text field."""
    for column in table.columns:
        if column.default_expression:
            yield column, "default_expression", f"{column.name} = ", column.default_expression
        if column.generation_expression:
            yield column, "generation_expression", "", column.generation_expression
        if "'" in column.native_type:  # an enumeration's labels
            yield column, "native_type", "", column.native_type
    for check in table.checks:
        yield check, "expression", "", check.expression
    for index in table.indexes:
        if index.predicate:
            yield index, "predicate", "", index.predicate
        for element in index.elements:
            if element.expression:
                yield element, "expression", "", element.expression
    if partition := table.partition:
        yield partition, "expression", "", partition.expression
        yield partition, "bound", "", partition.bound
        for part in partition.definitions:
            yield part, "description", "", part.description
