"""Parse a shell script into its simple commands with tree-sitter-bash."""

import posixpath
import re
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

from backstory.core.startup import import_with_lazy_modules

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_SCRIPT_CHARS = 20_000  # after here-document bodies are removed
_MAX_PIPES = 500  # the grammar takes quadratic time in the length of a pipeline
_MAX_NESTING_DEPTH = 60
_HERE_DOCUMENT = r"""(?<!<)<<-? ?(['"]?)\\?([A-Za-z_][\w-]*)\1"""
_PLACEHOLDER = "here_document_"
_EXPANSION_TYPES = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")


class ShellWord(str):
    """An argument without its quotes."""

    is_literal = True  # false if the shell would expand a variable, a substitution or a glob in it


class SimpleCommand(Struct):
    words: list[ShellWord]
    text: str  # as written, without redirections
    directory: str | None  # relative to the initial directory; None after `cd` to an unknown one
    output_files: list[ShellWord] = []
    is_appending: bool = False
    here_document: str | None = None
    reads_pipe: bool = False
    is_substitution: bool = False


def parse_script(script: str, directory: str | None = "") -> list[SimpleCommand]:
    """Return the simple commands of `script` in source order. Function bodies are omitted."""
    from tree_sitter import Parser

    script, here_documents = _extract_here_documents(script)
    segments = script[:MAX_SCRIPT_CHARS].split("|", _MAX_PIPES)[:_MAX_PIPES]
    source = "|".join(segments).encode(errors="replace")
    walker = _ScriptWalker(directory, here_documents)
    walker.visit(Parser(_load_grammar()).parse(source).root_node, 0)
    return walker.commands


def resolve_path(directory: str | None, path: ShellWord) -> str | None:
    """Join `path` to `directory`. Return None if the result depends on the shell's state."""
    if not path.is_literal or path in ("", "-"):
        return None
    if re.match(r"[/~]|[A-Za-z]:[/\\]", path):
        return posixpath.normpath(path)
    return None if directory is None else posixpath.normpath(posixpath.join(directory, path))


class _ScriptWalker:
    def __init__(self, directory: str | None, here_documents: dict[str, str]) -> None:
        self._here_documents = here_documents
        self.commands: list[SimpleCommand] = []
        self._directory = directory
        self._variables: dict[str, ShellWord] = {}
        self._last_command: SimpleCommand | None = None
        self._reads_pipe = self._is_substitution = False

    def visit(self, node: Node, depth: int) -> None:
        if depth > _MAX_NESTING_DEPTH or node.type == "function_definition":
            return
        directory, is_substitution, last_command = self._directory, self._is_substitution, self._last_command
        if node.type == "command":
            last_command = self._add_command(node)
        elif node.type == "variable_assignment":
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            if name and value:
                self._variables[_get_text(name)] = self._evaluate_word(value)
        elif node.type == "file_redirect":
            self._add_redirect(node)
        elif node.type in ("command_substitution", "process_substitution"):
            self._is_substitution = True
        for child in _get_children(node):
            if child.is_named:
                self.visit(child, depth + 1)
            elif child.type in ("|", "|&"):
                self._reads_pipe = True
        self._is_substitution = is_substitution
        if node.type in ("command", "command_substitution", "process_substitution"):
            self._last_command = last_command
        if node.type in ("subshell", "command_substitution"):
            self._directory = directory

    def _add_command(self, node: Node) -> SimpleCommand:
        word_nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        words = [self._evaluate_word(word_node) for word_node in word_nodes]
        text = re.sub(rf"\$\(cat <{_PLACEHOLDER}\d+\s*\)", "…", _get_text(node))
        command = SimpleCommand(
            words, text, self._directory, reads_pipe=self._reads_pipe, is_substitution=self._is_substitution
        )
        self.commands.append(command)
        self._reads_pipe = False
        if words[:1] in (["cd"], ["pushd"], ["popd"]):
            self._directory = resolve_path(self._directory, words[-1]) if len(words) > 1 else None
        return command

    def _add_redirect(self, node: Node) -> None:
        if not (
            destinations := [self._evaluate_word(word) for word in node.children_by_field_name("destination")]
        ):
            return
        if self._last_command is None:
            self._last_command = SimpleCommand([], "", self._directory)
            self.commands.append(self._last_command)
        # The grammar attaches arguments that follow a redirection to the redirection.
        self._last_command.words += destinations[1:]
        if any(child.type in (">", ">>", ">|", "&>", "&>>") for child in node.children):
            self._last_command.output_files.append(destinations[0])
            self._last_command.is_appending |= any(child.type.endswith(">>") for child in node.children)
        elif destinations[0] in self._here_documents:
            self._last_command.here_document = self._here_documents[destinations[0]]

    def _evaluate_word(self, node: Node) -> ShellWord:
        text, is_literal = _get_text(node), True
        if node.type in ("command_name", "concatenation", "string") and node.named_children:
            parts = [self._evaluate_word(child) for child in node.named_children]
            is_literal = all(part.is_literal for part in parts)
            is_plain_string = node.type == "string" and "$" not in text and "`" not in text
            text = re.sub(r'\\([$`"\\])', r"\1", text[1:-1]) if is_plain_string else "".join(parts)
        elif node.type in ("raw_string", "string"):
            text = text[1:-1]
        elif node.type == "word":
            is_literal = not re.search(r"[*?\[{]", text)
            text = re.sub(r"\\(.)", r"\1", text)
        elif node.type in _EXPANSION_TYPES:
            if (value := self._variables.get(text.strip().strip("${}"))) and len(value) < 1000:
                return value
            is_literal = False
        else:
            is_literal = node.type in ("number", "string_content")
        word = ShellWord(text)
        word.is_literal = is_literal
        return word


def _get_children(node: Node) -> list[Node]:
    """Flatten `a && b && c`, which the grammar nests to the left, so that its length is not a depth."""
    reversed_children: list[Node] = []
    while (children := node.children) and node.type == children[0].type == "list":
        reversed_children += reversed(children[1:])
        node = children[0]
    return [*children, *reversed(reversed_children)]


def _extract_here_documents(script: str) -> tuple[str, dict[str, str]]:
    """Replace each here-document with an input redirection from a placeholder, and return the bodies too.

    The bodies are often large, and the grammar misparses some operators that follow `<<`.
    """
    script_lines: list[str] = []
    bodies: dict[str, list[str]] = {}
    delimiter, placeholder = None, ""
    for line in script.replace("\r\n", "\n").split("\n"):
        if delimiter is not None and line.strip() == delimiter:
            delimiter = None
        elif delimiter is not None:
            bodies[placeholder].append(f"{line}\n")
        elif "<<" in line and (match := re.search(_HERE_DOCUMENT, line)):
            delimiter, placeholder = match[2], f"{_PLACEHOLDER}{len(bodies)}"
            bodies[placeholder] = []
            script_lines.append(f"{line[: match.start()]}<{placeholder}{line[match.end() :]}")
        else:
            script_lines.append(line)
    if delimiter is not None and not bodies[placeholder]:  # `<<` was inside a string or an expression
        return script, {}
    return "\n".join(script_lines), {name: "".join(lines) for name, lines in bodies.items()}


def _get_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


@cache
def _load_grammar() -> Language:
    import_with_lazy_modules("tree_sitter_bash", ["importlib.resources"])  # needed only for highlighting
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
