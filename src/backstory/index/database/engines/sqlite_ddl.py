"""The expressions that SQLite keeps only inside its `CREATE` statements."""

import re
from typing import NamedTuple

from backstory.index.database.model import CheckConstraint, normalize_text

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'(?:[^']|'')*+'|"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|\[[^\]]*\]"""
    r"|(?:[\w$]|[^\x00-\x7f])+|\S",
    re.DOTALL,
)


class SyntaxNode(NamedTuple):
    """A token, or a whole parenthesised group, and where it starts."""

    text: str
    start: int

    @property
    def inner(self) -> str:
        return normalize_text(self.text[1:-1])


class TableSyntax(NamedTuple):
    checks: list[CheckConstraint]
    generation_expressions: dict[int, str]  # by the column's position, from 0
    autoincrement: bool
    options: str


def parse_create_table(sql: str) -> TableSyntax:
    body, tail = _split_body(sql)
    checks: list[CheckConstraint] = []
    generation_expressions = {}
    autoincrement = False
    for position, nodes in enumerate(_split_items(body)):
        words = [node.text.upper() for node in nodes]
        autoincrement |= "AUTOINCREMENT" in words
        for index, word in enumerate(words[:-1]):
            if word == "CHECK":
                named = index >= 2 and words[index - 2] == "CONSTRAINT"
                name = unquote_identifier(nodes[index - 1].text) if named else f"sqlite_check_{len(checks)}"
                checks.append(CheckConstraint(name, nodes[index + 1].inner))
            elif word == "AS":
                generation_expressions[position] = nodes[index + 1].inner
    return TableSyntax(checks, generation_expressions, autoincrement, _get_source_text(sql, tail))


def parse_create_index(sql: str) -> tuple[list[str], str]:
    """Each key's text, without its direction, and the predicate."""
    body, tail = _split_body(sql)
    keys = [
        nodes[:-1] if nodes[-1].text.upper() in ("ASC", "DESC") else nodes for nodes in _split_items(body)
    ]
    return [_get_source_text(body, key) for key in keys], _get_source_text(sql, tail[1:])


def extract_identifiers(sql: str) -> set[str]:
    return {unquote_identifier(token[0]) for token in _TOKEN.finditer(sql)}


def unquote_identifier(name: str) -> str:
    if name[0] in "'\"`":
        return name[1:-1].replace(name[0] * 2, name[0])
    return name[1:-1] if name[0] == "[" else name


def _split_body(sql: str) -> tuple[str, list[SyntaxNode]]:
    """The inside of a statement's first parentheses, and what follows them."""
    nodes = _parse_nodes(sql)
    index = next(index for index, node in enumerate(nodes) if node.text[0] == "(")
    return nodes[index].text[1:-1], nodes[index + 1 :]


def _split_items(text: str) -> list[list[SyntaxNode]]:
    items: list[list[SyntaxNode]] = [[]]
    for node in _parse_nodes(text):
        if node.text == ",":
            items.append([])
        else:
            items[-1].append(node)
    return items


def _parse_nodes(text: str) -> list[SyntaxNode]:
    nodes = []
    depth = start = 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "comment":
            continue
        if depth == 0:
            start = token.start()
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            nodes.append(SyntaxNode(text[start : token.end()], start))
    return nodes


def _get_source_text(text: str, nodes: list[SyntaxNode]) -> str:
    return normalize_text(text[nodes[0].start : nodes[-1].start + len(nodes[-1].text)]) if nodes else ""
