"""Detect output that is not archived: Backstory's own output and printed file contents."""

import re

from backstory.core.model_text import OWN_OUTPUT_END, OWN_OUTPUT_START

# Our output has a line break after its start tag; other text can use the same tag.
_OWN_OUTPUT_STARTS = tuple(OWN_OUTPUT_START + line_break for line_break in ("\n", "\r\n", "\\n"))
_AICX_OUTPUT_START, _AICX_OUTPUT_END = "【aicx:read】", "【/aicx:read】"
_OWN_TOOL = re.compile(
    r"(?:^|_)backstory[_.]+(?:search_history|read_history|resume|why|record|aoci_\w+)$"
    r"|^(?:search_history|read_history|aoci_\w+)$"  # older Gemini leaves out the server's name
)
_SIMPLE_COMMAND = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\.|[<>]&|[^;&|()`\n])++""", re.DOTALL)
_OWN_COMMAND = re.compile(
    r"""\s*+(?:(?:\w+=\S*+|env|time|timeout\s+\d\w*|do|then|uvx|(?:uv|pipx|poetry)\s+run|(?:\S*[/\\])?py[\w.]*+\s+-m)\s+)*
    (?:"[^"]*[/\\]|'[^']*[/\\]|\S*[/\\])?backstory(?:\.exe)?["']?(?=\s|$)""",
    re.VERBOSE,
)
_QUERY_SUBCOMMAND = re.compile(
    r"^((?:\s+--repo\s+\S+|\s+-\S+)*+\s+(?:search|steer|read|resume|why|locate|map query))\s.*\S", re.DOTALL
)
_WRITE_SUBCOMMAND = re.compile(
    r"(?:\s+--repo\s+\S+|\s+-\S+)*+\s+(?:finalize|decide|note|sync|scan|check|verify|update-entry|remove-entry"
    r"|task (?:start|update|close)|failure resolve)(?!\S)"
)
_OUTPUT_FILE = re.compile(r"\.(?:log|out|output)(?![\w.])|/tool-results/")
_FILE_PRINT_COMMANDS = ("cat ", "sed -n ", "head ", "tail ", "nl ", "bat ", "less ", "more ", "Get-Content ")
_FILE_PRINT_PREFIXES = (*_FILE_PRINT_COMMANDS, "cd ")
_AUXILIARY_COMMANDS = (*_FILE_PRINT_PREFIXES, "echo ", "Select-Object ")


def remove_spans(text: str, start: str, end: str) -> str:
    """Remove everything from each `start` to the next `end`."""
    kept_parts, index = [], 0
    while (start_index := text.find(start, index)) >= 0:
        if (end_index := text.find(end, start_index + len(start))) < 0:
            break
        kept_parts.append(text[index:start_index])
        index = end_index + len(end)
    return "".join(kept_parts) + text[index:]


def remove_own_output(text: str, *, may_be_truncated: bool = False) -> str:
    """Remove marked spans. With `may_be_truncated`, also a last span whose end marker the host truncated."""
    if OWN_OUTPUT_START in text:
        for start in _OWN_OUTPUT_STARTS:
            text = remove_spans(text, start, OWN_OUTPUT_END)
        if may_be_truncated:
            text = text.partition(OWN_OUTPUT_START + "\n")[0]
    text = remove_aicx_output(text)
    return text.partition(_AICX_OUTPUT_START + "\n")[0] if may_be_truncated else text


def remove_aicx_output(text: str) -> str:
    return remove_spans(text, _AICX_OUTPUT_START, _AICX_OUTPUT_END)


def is_own_tool(name: str) -> bool:
    return _OWN_TOOL.search(name) is not None


def strip_own_queries(command: str) -> str | None:
    """Return `command` without its search queries if it runs Backstory, else None."""
    runs_backstory = False

    def strip_query(simple_command: re.Match[str]) -> str:
        nonlocal runs_backstory
        if not (program := _OWN_COMMAND.match(simple_command[0])):
            return simple_command[0]
        runs_backstory = True
        return program[0] + _QUERY_SUBCOMMAND.sub(r"\1", simple_command[0][program.end() :], count=1)

    script, operator, here_document = command.partition("<<")
    script = _SIMPLE_COMMAND.sub(strip_query, script)
    return script + operator + here_document if runs_backstory else None


def has_external_output(command: str) -> bool:
    """Return whether other programs run and Backstory only writes, as in `pytest && backstory finalize`."""
    parts = [part for part in _SIMPLE_COMMAND.findall(command.partition("<<")[0]) if not part.isspace()]
    own_arguments = [part[program.end() :] for part in parts if (program := _OWN_COMMAND.match(part))]
    auxiliary_count = sum(f"{part.strip()} ".startswith(_AUXILIARY_COMMANDS) for part in parts)
    return len(parts) > len(own_arguments) + auxiliary_count and all(
        map(_WRITE_SUBCOMMAND.match, own_arguments)
    )


def is_file_print_command(command: str) -> bool:
    """Return whether `command` only prints files, other than the saved output of an earlier command."""
    if not command.startswith(_FILE_PRINT_PREFIXES) or _OUTPUT_FILE.search(command):
        return False
    parts = [part.strip() + " " for part in _SIMPLE_COMMAND.findall(command) if not part.isspace()]
    return all(part.startswith(_AUXILIARY_COMMANDS) for part in parts) and any(
        part.startswith(_FILE_PRINT_COMMANDS) for part in parts
    )
