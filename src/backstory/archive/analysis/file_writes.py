"""The files that a simple command evidently creates, changes or deletes."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from backstory.archive.analysis.programs import WRITING_OPTIONS, has_writing_option
from backstory.archive.analysis.results import FileWrite
from backstory.archive.analysis.shell_syntax import ShellWord, SimpleCommand, resolve_path

_MAX_SCRIPT_CHARS = 200_000
_STRING = r"""(?:"[^"\n{]{1,300}"|'[^'\n{]{1,300}')"""
_OPERAND = rf"({_STRING}|\b\w{{1,40}})"
# An assignment of a path, or a write to a path or a variable, in Python or Node.js
_SCRIPT_STATEMENT = (
    rf"\b(\w{{1,40}}) ?= ?(?:(?:pathlib\.)?Path\()?({_STRING})(?=\)? *(?:[;\n]|$))"
    rf"""|\bopen\({_OPERAND}, ?(?:mode=)?["'][wax]|{_OPERAND}\)?\.write_(?:text|bytes)\("""
    rf"|writeFileSync\({_OPERAND},"
)
_FORMATTERS = ("black", "isort", "rustfmt")
_PROGRAMS_WITHOUT_TARGETS = ("find", "fd", "gh")  # they can write, but their arguments do not say what
_WRITING_PROGRAMS = sorted(
    {"tee", "rm", "unlink", "mv", "cp", "touch", "curl", "wget", r"python[\d.]*", "node", *_FORMATTERS}
    | WRITING_OPTIONS.keys() - _PROGRAMS_WITHOUT_TARGETS
)
_WRITE_HINT = rf">(?!&[12]| ?/dev/null)|\b(?:{'|'.join(_WRITING_PROGRAMS)})\b"


def may_write_files(script: str) -> bool:
    """Return False if `iter_file_writes` would find nothing in `script`. This is much faster than parsing."""
    return re.search(_WRITE_HINT, script) is not None


def iter_file_writes(command: SimpleCommand) -> Iterator[FileWrite]:
    """Omit paths that depend on the shell's state, such as globs and unknown variables."""
    for word, write in _iter_targets(command):
        if (path := resolve_path(command.directory, word)) and not path.startswith("/dev/"):
            yield replace(write, path=path)


def _iter_targets(command: SimpleCommand) -> Iterator[tuple[ShellWord, FileWrite]]:
    argv = command.words
    if argv[:2] in (["git", "mv"], ["git", "rm"]) and "--cached" not in argv:
        argv = argv[1:]
    program = argv[0] if argv else ""
    operands = [word for word in argv[1:] if word and not word.startswith("-")]
    write = FileWrite("")
    if command.here_document is not None and (argv == ["cat"] or program == "tee"):
        is_appending = command.is_appending or "-a" in argv
        write = FileWrite("", "update" if is_appending else "create", command.here_document)
    yield from ((word, write) for word in command.output_files + (operands if program == "tee" else []))
    if program in ("rm", "unlink") or (program == "mv" and "-t" not in argv):
        yield from ((word, FileWrite("", "delete")) for word in operands[: -1 if program == "mv" else None])
    if re.fullmatch(r"python[\d.]*|node", program):
        script = command.here_document or (argv[2] if argv[1:2] in (["-c"], ["-e"]) and argv[2:] else "")
        yield from ((ShellWord(path), write) for path in _iter_script_targets(script))
    elif argv:
        yield from ((word, write) for word in _find_updated_arguments(argv, operands))


def _find_updated_arguments(argv: Sequence[ShellWord], operands: list[ShellWord]) -> list[ShellWord]:
    program = argv[0]
    if program == "touch":
        return operands
    if program in ("cp", "mv") and len(operands) > 1 and "-t" not in argv:
        *sources, target = operands
        if not target.is_literal or (len(sources) == 1 and not target.endswith(("/", "."))):
            return [target]
        return [ShellWord(f"{target}/{source.rpartition('/')[2]}") for source in sources if source.is_literal]
    if program in ("curl", "wget", "sort"):
        return _get_option_values(argv, "-O|--output-document" if program == "wget" else "-o|--output")
    if program in ("sed", "perl") and has_writing_option(argv):
        scripts = _get_option_values(argv, r"-[a-zA-Z0-9]{0,4}[ef]|--expression|--file")
        return [word for word in operands if word not in scripts[:20]] if scripts else operands[1:]
    is_formatter = program in _FORMATTERS or has_writing_option(argv)
    if is_formatter and program not in _PROGRAMS_WITHOUT_TARGETS and not {"--check", "--diff"} & set(argv):
        return [word for word in operands if re.fullmatch(r"[\w./~@+-]{0,300}\w\.[A-Za-z]\w{0,9}", word)]
    return []


def _get_option_values(argv: Sequence[ShellWord], option_pattern: str) -> list[ShellWord]:
    return [argv[index + 1] for index, word in enumerate(argv[:-1]) if re.fullmatch(option_pattern, word)]


def _iter_script_targets(script: str) -> Iterator[str]:
    variables: dict[str, str] = {}
    for match in re.finditer(_SCRIPT_STATEMENT, script[:_MAX_SCRIPT_CHARS]):
        operand = match[match.lastindex or 0]
        if match[1]:
            variables[match[1]] = operand
        elif (literal := variables.get(operand, operand))[0] in "\"'":
            yield literal[1:-1]
