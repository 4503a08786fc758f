"""Find the code that is reachable from a table through R links."""

from collections import defaultdict, deque
from pathlib import Path

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.index.database.entry_status import SchemaRegistry
from backstory.index.formats import table_refs
from backstory.index.formats.entry import is_table_key
from backstory.index.lookup.relations import get_all_links
from backstory.index.lookup.table_results import AffectedCode
from backstory.index.storage.loader import RepositoryIndex, load_index


class TableImpact(Struct):
    database_object_ref: str
    affected_code_objects: list[AffectedCode]


class RelationGraph:
    """The undirected graph of R links. A target without an entry has no outgoing edges."""

    def __init__(self, index: RepositoryIndex) -> None:
        self.neighbors: dict[str, set[str]] = defaultdict(set)
        for key, targets in get_all_links(index).items():
            for target in targets:
                self.neighbors[target].add(key)
                if target in index.lines:
                    self.neighbors[key].add(target)

    def get_direct_code(self, ref: str) -> list[str]:
        return sorted(f"code:{key}" for key in self.neighbors[ref] if not is_table_key(key))

    def find_reachable_code(self, ref: str) -> list[AffectedCode]:
        """Return each reachable file with one shortest path, sorted by ref."""
        paths = {ref: [ref]}
        queue = deque([ref])
        while queue:
            current = queue.popleft()
            for key in sorted(self.neighbors[current].difference(paths)):
                paths[key] = [*paths[current], key if is_table_key(key) else f"code:{key}"]
                queue.append(key)
        return [
            AffectedCode(path[-1], len(path) - 1, path, "transitive_" * (len(path) > 2) + "explicit_relation")
            for key, path in sorted(paths.items())
            if not is_table_key(key)
        ]


def get_table_impact(root: Path, name: str) -> TableImpact:
    index = load_index(root)
    ref = require_table(index, SchemaRegistry(root), name)
    return TableImpact(ref, RelationGraph(index).find_reachable_code(ref))


def find_table(index: RepositoryIndex, schemas: SchemaRegistry, name: str) -> str | None:
    """Resolve a ref, `namespace.table` or table name among the tables with an entry or evidence."""
    known_refs = schemas.get_table_refs() | index.database.lines.keys()
    if name.startswith(table_refs.SCHEME):
        return ref if (ref := table_refs.to_canonical_ref(name)) in known_refs else None
    matches = sorted(
        ref
        for ref in known_refs
        if name in (table_refs.parse_table_ref(ref)[2], ".".join(table_refs.parse_table_ref(ref)[1:]))
    )
    if len(matches) > 1:
        choices = ", ".join(map(table_refs.to_readable_ref, matches[:10]))
        raise BackstoryError(f"Several tables are named {name!r}.", f"Pass a full reference: {choices}.")
    return matches[0] if matches else None


def require_table(index: RepositoryIndex, schemas: SchemaRegistry, name: str) -> str:
    if ref := find_table(index, schemas, name):
        return ref
    raise BackstoryError(
        f"{name!r} has no entry and no evidence.", "`backstory database cognition status` lists the tables."
    )
