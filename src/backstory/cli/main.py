"""Dispatch to a command, and convert exceptions to messages and exit codes."""

import io
import os
import sys

from backstory import __version__
from backstory.cli.registry import COMMAND_GROUPS, COMMANDS, LEGACY_GROUP, REPLACEMENT_COMMANDS
from backstory.core.errors import BackstoryError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from backstory.cli.parser import CommandParser

_EXIT_INTERNAL_ERROR = 10
_EXIT_INTERRUPTED = 130
_MAX_NAME_CHARS = 80
_GLOBAL_OPTIONS = ("-h", "--help", "-V", "--version", "--repo", "-j", "--json", "--quiet")


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows would use a legacy code page
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        exit_code = _dispatch(argv)
        sys.stdout.flush()
    except BrokenPipeError:  # `| head`; the flush at exit must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except Exception as error:
        return _report_error(error, as_json="--json" in argv or "-j" in argv)
    return exit_code


def load_command(name: str) -> tuple[ModuleType, CommandParser]:
    """Import the module of command `name` and build its parser."""
    from importlib import import_module

    from backstory.cli.parser import CommandParser

    module = import_module(f"backstory.cli.commands.{COMMANDS[name][1]}")
    description, heading, examples = (module.__doc__ or "").partition("Examples:")
    parser = CommandParser(
        prog=f"backstory {name}", description=description, epilog=heading.lower() + examples
    )
    module.configure(parser)
    return module, parser


def _dispatch(argv: list[str]) -> int:
    if argv[:1] == ["help"]:
        argv = [*argv[1:], "--help"]
    command_index = _find_command_index(argv)
    if command_index is None:
        for option in argv:
            if option[:1] == "-" and option.partition("=")[0] not in _GLOBAL_OPTIONS:
                raise BackstoryError(f"{option} needs a command.", "`backstory --help` lists them all.")
        from backstory.cli.terminal import write_line

        write_line(f"backstory {__version__}" if {"--version", "-V"} & set(argv) else _format_help())
        return 0
    name = argv[command_index]
    if name == "hook" and not {"-h", "--help"} & set(argv):
        from backstory.cli.commands.hook import run_unparsed

        return run_unparsed(argv[:command_index] + argv[command_index + 1 :], leave=argv == sys.argv[1:])
    if name not in COMMANDS:
        from difflib import get_close_matches

        suggestions = (
            [REPLACEMENT_COMMANDS[name]]
            if name in REPLACEMENT_COMMANDS
            else get_close_matches(name, COMMANDS, 1)
        )
        hint = "".join(f"Did you mean `{suggestion}`? " for suggestion in suggestions)
        raise BackstoryError(f"Unknown command {name!r}.", f"{hint}`backstory --help` lists them all.")
    from argparse import Namespace

    from backstory.core.startup import import_msgspec

    import_msgspec()
    module, parser = load_command(name)
    defaults = Namespace(command=name, repo=".", json=False, quiet=False)
    args = parser.parse_args(argv[:command_index] + argv[command_index + 1 :], defaults)
    if not getattr(args, "dry_run", False):
        from backstory.app.record_backup import protect_private_records

        protect_private_records(args.repo)
    return module.run(args) or 0


def _find_command_index(argv: list[str]) -> int | None:
    for index, argument in enumerate(argv):
        if argument[:1] != "-" and argv[index - 1 : index] != ["--repo"]:
            return index
    return None


def _format_help() -> str:
    lines = ["usage: backstory [--repo DIR] [--json] COMMAND ...", "", "The memory that coding agents share."]
    for group, commands in COMMAND_GROUPS.items():
        lines += ["", f"{group}:", *(f"  {names[0]:<14}{summary}" for names, _, summary in commands)]
        if group == LEGACY_GROUP:
            all_names = dict.fromkeys(names for names, _, _ in COMMANDS.values())
            lines += [f"  {', '.join(aliases)} = {name}" for name, *aliases in all_names if aliases]
    return "\n".join([*lines, "", "`backstory COMMAND --help` gives a command's options and examples."])


def _report_error(error: Exception, *, as_json: bool) -> int:
    from backstory.cli.terminal import write_line
    from backstory.core.redaction import redact
    from backstory.core.text import strip_control_characters

    if isinstance(error, BackstoryError):
        exit_code, message = error.exit_code, str(error)
    elif isinstance(error, OSError):
        cause = ": ".join(map(str, filter(None, [error.strerror or error, error.filename])))
        exit_code, message = BackstoryError.exit_code, f"{cause}."
    elif isinstance(error, UnicodeEncodeError) and "\udc80" <= error.object[error.start] <= "\udcff":
        name = error.object[max(0, error.start - _MAX_NAME_CHARS) : error.end + _MAX_NAME_CHARS]
        exit_code, message = BackstoryError.exit_code, f"A path is not valid UTF-8: {name!a}. Rename it."
    else:
        import traceback

        exit_code = _EXIT_INTERNAL_ERROR
        message = "Internal error.\n" + "".join(traceback.format_exception(error))
    message = redact(strip_control_characters(message))
    write_line(f"backstory: {message}", stderr=True)
    if as_json:
        from backstory.cli.output import print_json

        print_json({"ok": False, "error": message, "exit_code": exit_code})
    return exit_code
