"""Read what a code-mode script does from its JavaScript source and its printed output.

The script is never evaluated, so only literal arguments are known.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from backstory.archive.readers.codex.tool_output import ToolOutput, classify_exit_code

_MAX_SCRIPT_CALLS = 100
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`)"""
_PLAN_FIELD = re.compile(rf"""\b(step|status)["']?\s*+:\s*+({_STRING})""", re.DOTALL)
# Strings are matched too, so that a call quoted inside one is not taken for a call.
_CALL_OR_STRING = re.compile(rf"\btools\.(exec_command|shell_command|write_stdin)\(|\\.|{_STRING}", re.DOTALL)
_COMMAND_FIELD = re.compile(rf"""\b(?:cmd|command)["']?\s*+[:=]\s*+(?:String\.raw)?({_STRING})""", re.DOTALL)
_DIRECTORY_FIELD = re.compile(rf"""\bworkdir["']?\s*+:\s*+({_STRING})""")
_PROCESS_FIELD = re.compile(r"""\bsession_id["']?\s*+:\s*+(\d{1,10})""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_JSON_START = re.compile(r'^\[?\{\s*"', re.MULTILINE)
_PRINTED_EXIT_CODE = re.compile(r"\bexit(?:[_ ]?code)?[ :=]{1,3}(-?\d{1,10})\b", re.IGNORECASE)


class ScriptCall(NamedTuple):
    command: str = ""  # empty for a poll of a running process
    directory: str = ""
    process_id: str = ""


def parse_script_calls(script: str) -> list[ScriptCall]:
    """Return one entry for each place in `script` that runs a command or polls a process."""
    matches = list(
        islice((match for match in _CALL_OR_STRING.finditer(script) if match[1]), _MAX_SCRIPT_CALLS)
    )
    calls = []
    for index, match in enumerate(matches):
        source = script[match.end() : matches[index + 1].start() if index + 1 < len(matches) else None]
        if match[1] == "write_stdin":
            process_match = _PROCESS_FIELD.search(source)
            calls.append(ScriptCall(process_id=process_match[1] if process_match else ""))
            continue
        if command_match := _COMMAND_FIELD.search(source):
            command = _decode_string(command_match[1])
        else:  # computed from a variable or a list of jobs, defined since the previous call
            preceding = script[matches[index - 1].end() if index else 0 : match.end()]
            command = "\n".join(map(_decode_string, _COMMAND_FIELD.findall(preceding)))
            command = command or (preceding + source).strip()
        directory_match = _DIRECTORY_FIELD.search(source)
        calls.append(ScriptCall(command, _decode_string(directory_match[1]) if directory_match else ""))
    return calls


def parse_script_plan(script: str) -> list[tuple[str, str]]:
    """Return the steps and statuses of the last literal plan in `script`."""
    fields: dict[str, list[str]] = {"step": [], "status": []}
    last_call = script.rpartition("tools.update_plan(")[2]
    for name, literal in _PLAN_FIELD.findall(last_call) or _PLAN_FIELD.findall(script):
        fields[name].append(_decode_string(literal))
    return list(zip(fields["step"], fields["status"], strict=False))


def split_script_output(blocks: list[str], call_count: int) -> list[ToolOutput]:
    """Return the output of each call. If the `blocks` cannot be told apart, the last call gets them all."""
    outputs = [output for block in blocks for output in _parse_block(block)]
    if len(outputs) != call_count:
        outputs_with_status = [output for output in outputs if output.outcome]
        if len(outputs_with_status) == call_count:
            return outputs_with_status
        status = max(outputs, key=_rank_status, default=ToolOutput(""))
        merged = status._replace(text="\n".join(output.text for output in outputs if output.text))
        return [*[ToolOutput("")] * (call_count - 1), merged]
    return outputs


def _rank_status(output: ToolOutput) -> int:
    return ("", "passed", "running", "refused", "interrupted", "failed").index(output.outcome)


def _parse_block(block: str) -> Iterator[ToolOutput]:
    """Parse one printed value: result objects as JSON, or text that may be labelled with an exit code."""
    results: list[object] = []
    if (start := _JSON_START.search(block, 0, 500)) and '"output"' in block:
        try:
            value = json.JSONDecoder().raw_decode(block, start.start())[0]
            results = value if isinstance(value, list) else [value]
        except ValueError, RecursionError:
            pass
    objects = [
        result for result in results if isinstance(result, dict) and isinstance(result.get("output"), str)
    ]
    for result in objects:
        text = result["output"].encode(errors="replace").decode()  # `json` accepts lone surrogates
        if isinstance(exit_code := result.get("exit_code"), int) and abs(exit_code) < 1 << 40:
            yield classify_exit_code(text, exit_code)
        elif process_id := result.get("session_id"):
            yield ToolOutput(text, "running", None, str(process_id))
        else:
            yield ToolOutput(text)
    if not objects:
        exit_match = _PRINTED_EXIT_CODE.search("\n".join(block[:200].split("\n")[:2]))
        yield classify_exit_code(block, int(exit_match[1])) if exit_match else ToolOutput(block)


def _decode_string(literal: str) -> str:
    def decode_escape(match: re.Match[str]) -> str:
        escape = match[1]
        return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPED_CHARACTERS.get(escape, escape)

    text = _ESCAPE.sub(decode_escape, literal[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins surrogate pairs
