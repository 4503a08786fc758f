"""Table evidence and its hashes. Field order and omitted defaults affect the hash."""

from enum import StrEnum
from hashlib import sha256
from typing import Any

from msgspec import Struct

from backstory.index.formats.json_codec import encode_json

EVIDENCE_VERSION = "database-evidence/v1"
SNAPSHOT_VERSION = "database-snapshot/v1"


class EvidenceStruct(Struct, omit_defaults=True, gc=False):
    pass


class Column(EvidenceStruct):
    ordinal: int
    name: str
    native_type: str
    canonical_type: str
    nullable: bool
    default_expression: str | None = None
    identity: str = ""
    serial: bool = False
    auto_increment: bool = False
    generated: str = ""
    generation_expression: str = ""


class KeyConstraint(EvidenceStruct):
    name: str
    columns: list[str]


class ForeignKey(EvidenceStruct):
    name: str
    columns: list[str]
    referenced_object: str
    referenced_columns: list[str]
    update_action: str
    delete_action: str


class CheckConstraint(EvidenceStruct):
    name: str
    expression: str


class IndexElement(EvidenceStruct):
    position: int
    column: str | None = None
    expression: str | None = None
    prefix_length: int | None = None
    descending: bool = False
    included: bool = False


class TableIndex(EvidenceStruct, kw_only=True):
    name: str
    unique: bool
    primary: bool = False
    visible: bool | None = None
    method: str = ""
    elements: list[IndexElement]
    predicate: str = ""


class PartitionDefinition(EvidenceStruct):
    name: str
    ordinal: int
    description: str = ""


class Partition(EvidenceStruct):
    partitioned: bool
    method: str = ""
    expression: str = ""
    parent_object: str = ""
    bound: str = ""
    child_objects: list[str] = []
    definitions: list[PartitionDefinition] = []


class TableEvidence(EvidenceStruct, kw_only=True):
    version: str
    object_ref: str
    engine: str
    source_id: str
    database: str
    namespace: str
    name: str
    kind: str
    columns: list[Column]
    primary_key: KeyConstraint | None = None
    unique_constraints: list[KeyConstraint]
    foreign_keys: list[ForeignKey]
    checks: list[CheckConstraint]
    indexes: list[TableIndex]
    partition: Partition | None = None


class PropertyKind(StrEnum):
    """The kinds of `SchemaDetail` that belong to one table and count as drift when they change."""

    COLLATION = "collation"
    COLUMN_OPTION = "column option"
    CONSTRAINT = "constraint"
    DOMAIN_CHECK = "domain check"
    ENUM_VALUES = "enum values"
    INDEX_OPTION = "index option"
    INDEX_ORDER = "index order"
    POLICY = "policy"
    TABLE_OPTION = "table option"


class SchemaDetail(EvidenceStruct):
    """A view, routine, trigger, comment or table property. It is excluded from the evidence hash."""

    kind: str
    namespace: str
    name: str
    text: str
    tables: list[str] = []


class ComponentHashes(EvidenceStruct):
    columns: str
    primary_key: str
    unique_constraints: str
    foreign_keys: str
    checks: str
    indexes: str
    partition: str


_COMPONENTS = [name.encode() for name in ComponentHashes.__struct_fields__]


class TableHashes(EvidenceStruct):
    object_ref: str
    table_evidence_sha256: str
    component_hashes: ComponentHashes
    evidence_ref: str = ""


class CaseSemantics(EvidenceStruct):
    identifier_case: str
    lower_case_table_names: int | None = None


class TableSelection(EvidenceStruct):
    """The database, namespaces and tables that a source selects."""

    source_id: str
    engine: str
    database: str
    namespaces: list[str]
    include_namespaces: list[str]
    exclude_namespaces: list[str]
    include_tables: list[str]
    exclude_tables: list[str]

    def get_selection_fields(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in TableSelection.__struct_fields__}


class SchemaSnapshot(TableSelection):
    """The hashes of a source at one time. Field order matches the baseline file."""

    case_semantics: CaseSemantics
    evidence_version: str
    source_snapshot_sha256: str
    tables: list[TableHashes]

    def get_table_hashes(self) -> dict[str, str]:
        return {table.object_ref: table.table_evidence_sha256 for table in self.tables}

    def get_identity(self) -> object:
        return self.get_selection_fields(), self.case_semantics, self.evidence_version

    def is_equivalent(self, other: SchemaSnapshot | None) -> bool:
        """Compare per table: after a merge, the accepted tables may come from different snapshots."""
        return other is not None and (self.get_identity(), self.get_table_hashes()) == (
            other.get_identity(),
            other.get_table_hashes(),
        )

    def to_document(self) -> dict[str, object]:
        """Return the value that `source_snapshot_sha256` hashes."""
        state = "present" if self.tables else "present_empty"
        return {
            "version": SNAPSHOT_VERSION,
            "evidence_version": self.evidence_version,
            **self.get_selection_fields(),
            "case_semantics": self.case_semantics,
            "state": state,
            "tables": self.tables,
        }


def hash_json(value: object) -> str:
    return sha256(encode_json(value)).hexdigest()


def hash_components(encoded_table: bytes) -> ComponentHashes:
    """Slice each component's JSON out of `encoded_table` and dedent it, to avoid encoding it again."""
    members = encoded_table.removesuffix(b"\n}\n").replace(b"\n  ", b"\n").split(b',\n"')
    values = dict(member.split(b'": ', 1) for member in members)
    return ComponentHashes(*[sha256(values.get(name, b"null") + b"\n").hexdigest() for name in _COMPONENTS])


def normalize_text(text: str | None) -> str:
    """Normalize catalog text for hashing."""
    return text.replace("\r\n", "\n").strip() if text else ""
