"""Find a source file's tests by name, such as `test_cart.py`, `cart_test.go` or `CartTest.java`."""

from tantivy import Occur, Query, Searcher

from backstory.index.locate.identifiers import get_module_name
from backstory.index.locate.tantivy_index import get_map_schema
from backstory.index.worktree.file_roles import FileRole

_MAX_SAME_NAME_FILES = 200
_LANGUAGE_FAMILIES = {
    **dict.fromkeys(("cjs", "cts", "jsx", "mjs", "mts", "svelte", "ts", "tsx", "vue"), "js"),
    **dict.fromkeys(("cc", "cpp", "cxx", "h", "hh", "hpp"), "c"),
    **dict.fromkeys(("groovy", "kt", "scala"), "java"),
}


def find_related_tests(searcher: Searcher, path: str) -> list[str]:
    """Return the tests named after `path`, except those that are closer to another file of that name."""
    module = get_module_name(path)
    source_paths = _find_paths(searcher, FileRole.SOURCE, [module], path)
    if path not in source_paths:
        return []
    test_modules = [module, f"test{module}", f"{module}test", f"{module}spec", f"{module}unittest"]
    return sorted(
        test_path
        for test_path in _find_paths(searcher, FileRole.TEST, test_modules, path)
        if _get_distance(path, test_path) == min(_get_distance(other, test_path) for other in source_paths)
    )


def _find_paths(searcher: Searcher, role: FileRole, modules: list[str], language_path: str) -> list[str]:
    """Return the paths with `role`, one of `modules` as their name, and the language of `language_path`."""
    schema = get_map_schema()
    clauses = [Query.term_query(schema, "role", role.value), Query.term_set_query(schema, "module", modules)]
    query = Query.boolean_query([(Occur.Must, clause) for clause in clauses])
    hits = searcher.search(query, _MAX_SAME_NAME_FILES, count=False).hits
    paths = [searcher.doc(address)["path"][0] for _, address in hits]
    return [path for path in paths if _get_language(path) == _get_language(language_path)]


def _get_language(path: str) -> str:
    suffix = path.rpartition(".")[2].lower()
    return _LANGUAGE_FAMILIES.get(suffix, suffix)


def _get_distance(first_path: str, second_path: str) -> int:
    """Count the directory names that only one of the paths has."""
    return len(set(first_path.split("/")[:-1]) ^ set(second_path.split("/")[:-1]))
