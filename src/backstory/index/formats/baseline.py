"""`baseline.json`: for each entry, the hash of its line and of the source that it describes."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NotRequired, TypedDict

from backstory.index.formats import json_codec
from backstory.index.formats.errors import InvalidIndexError
from backstory.index.formats.hashing import Fingerprint, hash_text
from backstory.index.formats.paths import BASELINE_FILE

BASELINE_VERSION = 1

_MAX_SINGLE_LOOKUPS = 8
_TABLES_KEY = "database_cognition"


class BaselineRecord(TypedDict):
    role: NotRequired[str]
    sha256: str
    entry_sha256: NotRequired[str]
    size: NotRequired[int]
    normalized_sha256: NotRequired[str]


class TableBinding(TypedDict):
    object_ref: str
    source_id: str
    evidence_version: str
    table_evidence_sha256: str
    properties_sha256: NotRequired[str]
    entry_sha256: str


class _FilesSection(TypedDict, total=False):
    files: dict[str, BaselineRecord] | None


class _TablesSection(TypedDict, total=False):
    entries: list[TableBinding] | None


def build_record(source: Fingerprint, line: str | None = None, role: str = "index") -> BaselineRecord:
    record: BaselineRecord = (
        {"sha256": source.sha256} if role == "index" else {"role": role, "sha256": source.sha256}
    )
    if line is not None:
        record["entry_sha256"] = hash_text(line)  # adjacent to `sha256`, so a line merge keeps the pair
    if source.size:
        record["size"] = source.size
    if source.normalized:
        record["normalized_sha256"] = source.normalized
    return record


def get_content_hash(record: BaselineRecord) -> str:
    """Return the hash that is invariant under changes of line endings."""
    return record.get("normalized_sha256") or record["sha256"]


def is_same_source(record: BaselineRecord, source: Fingerprint, ignore_line_endings: bool) -> bool:
    if record["sha256"] == source.sha256:
        return True
    return ignore_line_endings and get_content_hash(record) == source.normalized


def get_stale_reason(
    line: str, record: BaselineRecord | None, source: Fingerprint | None, ignore_line_endings: bool
) -> str:
    """Return why `line` is stale, or "" if it is current."""
    if source is None:
        return "gone"
    if record is None:
        return "unbaselined"
    if not is_same_source(record, source, ignore_line_endings):
        return "source_changed"
    entry_hash = record.get("entry_sha256")
    return "entry_changed" if entry_hash and entry_hash != hash_text(line) else ""


class Baseline:
    """The baseline file. Unknown keys are preserved by every edit."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @classmethod
    def create(cls, **extra_fields: object) -> Baseline:
        now = json_codec.format_current_time()
        return cls(
            json_codec.encode_json(
                {
                    "version": BASELINE_VERSION,
                    "created_at": now,
                    "updated_at": now,
                    "files": {},
                    **extra_fields,
                }
            )
        )

    @cached_property
    def records(self) -> dict[str, BaselineRecord]:
        self.check_version()
        return _decode_json(self.data, _FilesSection).get("files") or {}

    @cached_property
    def tables(self) -> dict[str, TableBinding]:
        if b'"%b"' % _TABLES_KEY.encode() not in self.data:
            return {}
        section = _decode_json(self.fields.get(_TABLES_KEY, b"{}"), _TablesSection)
        return {binding["object_ref"]: binding for binding in section.get("entries") or ()}

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The top level, with each value left as raw JSON."""
        from msgspec import Raw

        return _decode_json(self.data, dict[str, Raw])

    def _decode_raw_records(self) -> dict[str, Any]:
        from msgspec import Raw

        return _decode_json(self.fields.get("files", b"{}"), dict[str, Raw] | None) or {}  # type: ignore[arg-type]

    def check_version(self) -> None:
        if self.data.startswith(b'{\n  "version": %d,' % BASELINE_VERSION):
            return
        if (version := bytes(self.fields.get("version", b""))) != b"%d" % BASELINE_VERSION:
            raise InvalidIndexError(
                f"{BASELINE_FILE} has version {version.decode()[:20] or None}; expected {BASELINE_VERSION}.",
                "Upgrade Backstory.",
            )

    def get_record(self, path: str) -> BaselineRecord | None:
        """Return the record of `path`. In the standard layout it is found without parsing the rest."""
        if "records" in self.__dict__ or not self._is_searchable(path):
            return self.records.get(path)
        self.check_version()
        span = self._find_record_span(path)
        record: Any = span and json_codec.decode_object(self.data[span], BASELINE_FILE, InvalidIndexError)
        return record or None

    def get_record_getter(self, lookup_count: int) -> Callable[[str], BaselineRecord | None]:
        """Return the faster lookup function for `lookup_count` lookups."""
        return self.get_record if lookup_count <= _MAX_SINGLE_LOOKUPS else self.records.get

    def find_paths_by_hash(self, content_hash: str) -> list[str]:
        """Return the paths recorded with `content_hash`."""
        if not self._has_standard_indentation:
            return [path for path, record in self.records.items() if get_content_hash(record) == content_hash]
        import json

        paths, offset = [], self.data.find(content_hash.encode())
        while offset >= 0:
            start = self.data.rfind(b'\n    "', 0, offset)
            paths.append(json.loads(self.data[start : self.data.index(b": {\n", start)]))
            offset = self.data.find(content_hash.encode(), self.data.find(b"}", offset))
        return paths

    def with_changes(
        self,
        files: Mapping[str, object | None],
        tables: Mapping[str, TableBinding | None] | None = None,
        other_fields: Mapping[str, object] | None = None,
    ) -> Baseline:
        """Set records and bindings, or drop those given as None. Timestamps stay, so that branches merge."""
        self.check_version()
        if not tables and not other_fields and (spliced := self._splice_records(files)):
            return spliced
        from backstory.index.formats import baseline_layout

        fields, records = {**self.fields, **(other_fields or {})}, self._decode_raw_records()
        if tables:
            bindings = [binding for _, binding in sorted({**self.tables, **tables}.items()) if binding]
            fields[_TABLES_KEY] = {"version": "database-cognition-binding/v1", "entries": bindings}
        rows = baseline_layout.parse_rows(records, bytes(self.fields.get("files", b"")))
        rows = baseline_layout.insert_rows(
            rows, (path for path in files.keys() - records.keys() if files[path])
        )
        return self._with_data(baseline_layout.encode_baseline(fields, {**records, **files}, rows))

    @property
    def has_merge_layout(self) -> bool:
        return b"\n\n" in self.data or b"\n\r\n" in self.data

    def with_merge_layout(self) -> Baseline:
        from backstory.index.formats.baseline_layout import build_rows, encode_baseline

        records = self._decode_raw_records()
        return self._with_data(encode_baseline(self.fields, records, build_rows(records)))

    def _with_data(self, data: bytes) -> Baseline:
        """Keep this file's line endings."""
        return Baseline(data.replace(b"\n", b"\r\n") if b"\r\n" in self.data[:64] else data)

    @property
    def _has_standard_indentation(self) -> bool:
        return re.search(rb'\n  "files": \{\n+    "', self.data[:512]) is not None

    def _splice_records(self, files: Mapping[str, object | None]) -> Baseline | None:
        """Replace a few existing records in place; return None if the file must be re-encoded."""
        if (
            len(files) > _MAX_SINGLE_LOOKUPS
            or not all(files.values())
            or not all(map(self._is_searchable, files))
        ):
            return None
        spans = [(span, record) for path, record in files.items() if (span := self._find_record_span(path))]
        if len(spans) < len(files):
            return None
        view, offset = memoryview(self.data), 0
        pieces: list[bytes | memoryview] = []
        for span, record in sorted(spans, key=lambda pair: pair[0].start):
            pieces += view[offset : span.start], json_codec.encode_json(record)[:-1].replace(b"\n", b"\n    ")
            offset = span.stop
        return Baseline(b"".join([*pieces, view[offset:]]))

    def _is_searchable(self, path: str) -> bool:
        """Whether the layout is standard and `path` has only one JSON encoding."""
        is_plain = path.isascii() and path.isprintable() and not set(path) & set('"\\<>&')
        return is_plain and self._has_standard_indentation

    def _find_record_span(self, path: str) -> slice | None:
        key, end = b'\n    "%b": {' % path.encode(), b"\n    }"
        start = self.data.find(key)
        span = slice(start + len(key) - 1, self.data.find(end, start) + len(end))
        return span if start >= 0 and b'"sha256"' in self.data[span] else None  # other sections have keys too


def _decode_json[T](data: bytes, struct_type: type[T]) -> T:
    import msgspec

    try:
        return msgspec.json.decode(
            json_codec.strip_bom(data) if isinstance(data, bytes) else data, type=struct_type
        )
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidIndexError(
            f"{BASELINE_FILE} is corrupt: {error}.", "Restore it from Git, or run `backstory scan --force`."
        ) from None
