"""Parse a task description into its words, identifiers, module names and paths."""

import re

from backstory.core.stop_words import get_stop_terms
from backstory.core.text import strip_control_characters
from backstory.core.tokenizer import tokenize
from backstory.index.locate.identifiers import extract_identifiers, get_path_suffixes, split_stemmed_words

_MAX_TASK_CHARS = 10_000
_MAX_SCOPE_CHARS = 200
_MAX_PATH_CHARS = 300
_MAX_MODULE_WORDS = 4
_TASK_WORDS = "add allow avoid fix improve instead make remove use"  # these apply to any file
# `cart: round once`, `fix(cart): round once` and `[cart] round once` each say where the work is.
_SCOPE_PATTERN = re.compile(r"\[([^\]]+)\]|\w+\(([^)]+)\)!?:|((?:\S|(?<=,) )+):\s")
_COMPOUND_PATTERN = re.compile(r"[^\W_][_-]+[^\W_]|[a-z0-9][A-Z]")
# In backquotes, called, after a dot, or capitalised in mid-sentence.
_CODE_PATTERN = re.compile(r"`[^`\n]+`|\b\w+\(|(?<=\w[.:])\w+|(?<= )[A-Z]\w+")
_PATH_PATTERN = re.compile(r"[./]|^[A-Z]")  # a capital, for `Makefile` and its like


class TaskQuery:
    def __init__(self, text: str) -> None:
        text = strip_control_characters(text[:_MAX_TASK_CHARS]).strip()
        stop_words = get_stop_terms().union(tokenize(_TASK_WORDS))
        words = list(dict.fromkeys(tokenize(text)))
        self.words = [word for word in words if word not in stop_words] or words
        self.modules = [name for name in _build_module_names(text) if name not in stop_words]
        self.scope = words if len(words) == 1 else _parse_scope(text)
        self.paths = _parse_paths(text)

        tokens = re.findall(r"[\w-]+", text)
        self.compounds = extract_identifiers(" ".join(filter(_COMPOUND_PATTERN.search, tokens)))
        code_tokens = tokens if len(tokens) == 1 else _CODE_PATTERN.findall(text)
        self.names = [*self.compounds, *extract_identifiers(" ".join(code_tokens))]


def _build_module_names(text: str) -> list[str]:
    """Return each short word sequence, normalized as `get_module_name` normalizes a file name."""
    words = split_stemmed_words(text)
    return [
        "".join(words[start : start + length])
        for length in range(1, _MAX_MODULE_WORDS + 1)
        for start in range(len(words) - length + 1)
    ]


def _parse_scope(text: str) -> list[str]:
    scope = _SCOPE_PATTERN.match(text[:_MAX_SCOPE_CHARS])
    return tokenize(" ".join(scope.groups(""))) if scope else []


def _parse_paths(text: str) -> list[str]:
    tokens = [
        token.rstrip(".")[-_MAX_PATH_CHARS:] for token in re.findall(r"[\w./@+-]+", text.replace("\\", "/"))
    ]
    return [suffix for path in filter(_PATH_PATTERN.search, tokens) for suffix in get_path_suffixes(path)]
