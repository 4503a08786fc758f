"""The names that a source file defines. Each capture in a query is named after the kind that it finds.

This runs in a process of its own (see `locate.symbols`), which must start quickly, so it imports little.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from time import thread_time
from typing import NamedTuple

from tree_sitter import Language, Parser, Query, QueryCursor

_PYTHON = """
(class_definition name: (_) @class)
(function_definition name: (_) @function)
(module (expression_statement (assignment left: (identifier) @variable)))
"""
_JAVASCRIPT = """
(class_declaration name: (_) @class)
(class name: (_) @class)
(function_declaration name: (_) @function)
(generator_function_declaration name: (_) @function)
(method_definition name: (_) @function)
(variable_declarator name: (identifier) @function value: [(arrow_function) (function_expression)])
(pair key: (property_identifier) @function value: [(arrow_function) (function_expression)])
(assignment_expression
  left: (member_expression property: (_) @function) right: [(arrow_function) (function_expression)])
(export_statement (lexical_declaration (variable_declarator name: (identifier) @variable)))
"""
_TYPESCRIPT = f"""{_JAVASCRIPT}
(abstract_class_declaration name: (_) @class)
(interface_declaration name: (_) @type)
(type_alias_declaration name: (_) @type)
(enum_declaration name: (_) @type)
(function_signature name: (_) @function)
(public_field_definition name: (_) @function value: (arrow_function))
"""
_GO = """
(function_declaration name: (_) @function)
(method_declaration name: (_) @function)
(type_spec name: (_) @type)
(source_file (const_declaration (const_spec name: (identifier) @variable)))
(source_file (var_declaration (var_spec name: (identifier) @variable)))
"""
_RUST = """
(function_item name: (_) @function)
(function_signature_item name: (_) @function)
(struct_item name: (_) @type)
(enum_item name: (_) @type)
(union_item name: (_) @type)
(trait_item name: (_) @type)
(type_item name: (_) @type)
(const_item name: (_) @variable)
(static_item name: (_) @variable)
(macro_definition name: (_) @macro)
"""
_JAVA = """
(class_declaration name: (_) @class)
(record_declaration name: (_) @class)
(interface_declaration name: (_) @type)
(enum_declaration name: (_) @type)
(annotation_type_declaration name: (_) @type)
(method_declaration name: (_) @function)
"""


def _build_c_query(function_name: str) -> str:
    """Match definitions only; a task rarely changes just a prototype."""
    function = f"(function_declarator declarator: {function_name})"
    return f"""
(function_definition declarator: [{function} (_ {function}) (_ (_ {function}))])
(struct_specifier name: (type_identifier) @type body: (_))
(union_specifier name: (type_identifier) @type body: (_))
(enum_specifier name: (type_identifier) @type body: (_))
(type_definition declarator: (type_identifier) @type)
(preproc_function_def name: (_) @macro)
(preproc_def name: (_) @macro value: (_))
"""


_C = _build_c_query("(identifier) @function")
_CPP = _build_c_query("[(identifier) (field_identifier) (qualified_identifier)] @function") + (
    "(class_specifier name: (type_identifier) @class body: (_))(alias_declaration name: (_) @type)"
)


class _Grammar(NamedTuple):
    package: str
    query: str
    suffixes: str
    function: str = "language"


_GRAMMARS = (
    _Grammar("tree_sitter_python", _PYTHON, "py pyi pyw"),
    _Grammar("tree_sitter_javascript", _JAVASCRIPT, "js jsx mjs cjs"),
    _Grammar("tree_sitter_typescript", _TYPESCRIPT, "ts mts cts", "language_typescript"),
    _Grammar("tree_sitter_typescript", _TYPESCRIPT, "tsx", "language_tsx"),
    _Grammar("tree_sitter_go", _GO, "go"),
    _Grammar("tree_sitter_rust", _RUST, "rs"),
    _Grammar("tree_sitter_java", _JAVA, "java"),
    _Grammar("tree_sitter_c", _C, "c"),
    _Grammar("tree_sitter_cpp", _CPP, "h cc cpp cxx c++ hh hpp hxx h++"),  # a .h may be either language
)
GRAMMARS_BY_SUFFIX = {suffix: grammar for grammar in _GRAMMARS for suffix in grammar.suffixes.split()}
_SECONDS_PER_FILE = 0.2
_SECONDS_PER_BYTE = 2e-6  # over ten times what real code takes
_MAX_MEMORY_BYTES = 1 << 30
_MAX_UNCLOSED_ANGLE_BRACKETS = 2000
_READ_BYTES = 8192
_MAX_NAME_BYTES = 200
_MAX_QUERY_DEPTH = 20  # definitions are not nested deeper, and matching slows down with depth


def extract_definitions(files: list[tuple[str, bytes]]) -> Iterator[list[list[tuple[str, str, int]]]]:
    """Yield, as one list, the (name, kind, line) rows of each of `files`, a suffix and a source."""
    _limit_memory()
    yield [_parse_definitions(suffix, source) for suffix, source in files]


def _parse_definitions(suffix: str, source: bytes) -> list[tuple[str, str, int]]:
    """Return no rows on a parse timeout."""
    # Reject input known to allocate gigabytes, because only Linux enforces the memory limit.
    if (
        GRAMMARS_BY_SUFFIX[suffix].query in (_TYPESCRIPT, _JAVA)
        and source.count(b"<") - source.count(b">") > _MAX_UNCLOSED_ANGLE_BRACKETS
    ):
        return []
    language, query = _load_grammar(GRAMMARS_BY_SUFFIX[suffix])
    deadline = thread_time() + _SECONDS_PER_FILE + _SECONDS_PER_BYTE * len(source)

    def is_timed_out(*_: object) -> bool:
        """Parsing and matching both take quadratic time on some malformed files."""
        return thread_time() > deadline

    try:  # only a parse that reads through a function can be stopped
        tree = Parser(language).parse(
            lambda offset, _: source[offset : offset + _READ_BYTES], progress_callback=is_timed_out
        )
    except ValueError:
        return []
    cursor = QueryCursor(query)
    cursor.set_max_start_depth(_MAX_QUERY_DEPTH)
    captures = cursor.captures(tree.root_node, progress_callback=is_timed_out)
    # A name that two patterns capture takes the more specific kind, which sorts first.
    nodes_by_offset = {
        node.start_byte: (node, kind) for kind in sorted(captures, reverse=True) for node in captures[kind]
    }
    return [
        (source[start : node.end_byte].decode(errors="replace"), kind, node.start_point[0] + 1)
        for start, (node, kind) in sorted(nodes_by_offset.items())
        if 0 < node.end_byte - start <= _MAX_NAME_BYTES
    ]


@cache
def _limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit may already hold
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))


@cache
def _load_grammar(grammar: _Grammar) -> tuple[Language, Query]:
    language = Language(getattr(import_module(grammar.package), grammar.function)())
    return language, Query(language, grammar.query)
