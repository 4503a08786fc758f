"""The JavaScript plugin for hosts that have no command hooks: a shared client, then the host's adapter."""

import json
import re
from pathlib import Path

from backstory.core.files import read_text
from backstory.setup.config_files import jsonc
from backstory.setup.executable import Program

_SOURCE_DIRECTORY = Path(__file__).with_name("plugins")
_PROGRAM_LINE = re.compile(r"(?m)^const PROGRAM = (\[.*\])")


def parse_plugin_program(text: str) -> str | None:
    match = _PROGRAM_LINE.search(text)
    return str(jsonc.get_value(json.loads(match[1]), (0,))) if match else None


def put_plugin(text: str, program: Program, host: str, adapter: str) -> str:
    if text and not parse_plugin_program(text):
        raise ValueError("it is not Backstory's plugin")
    constants = f"const HOST = {json.dumps(host)}\nconst PROGRAM = {json.dumps(program.argv)}"
    client, adapter_source = (read_text(_SOURCE_DIRECTORY / f"{name}.js") for name in ("client", adapter))
    return f"{_PROGRAM_LINE.sub(lambda _: constants, client)}\n{adapter_source}"
