"""Show or change the repository's index settings or, with --user, your own settings file.

A value is JSON or a bare string. A list of names may also be written with commas.

Examples:
  backstory config list
  backstory config set overview_delivery.chunk_tokens 12000
  backstory config set hook_strict true --local
  backstory config set --user index.secret_files '["~/shop/.env.defaults"]'
"""

from argparse import SUPPRESS, ArgumentParser, Namespace

import msgspec

from backstory.cli.output import print_result
from backstory.index.authoring.configure import get_setting, list_settings, set_setting
from backstory.index.formats.paths import find_index_root

_OPERANDS = {"list": (), "get": ("key",), "set": ("key", "value"), "unset": ("key",)}


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(action="list", user=False, local=False)
    _add_scope_options(parser)
    actions = parser.add_subparsers(dest="action")
    for action, operands in _OPERANDS.items():
        subparser = actions.add_parser(action)
        _add_scope_options(subparser)
        for operand in operands:
            subparser.add_argument(operand)


def _add_scope_options(parser: ArgumentParser) -> None:
    scopes = parser.add_mutually_exclusive_group()
    for flag, description in (("--user", "your own settings file"), ("--local", "this clone only")):
        scopes.add_argument(flag, action="store_true", default=SUPPRESS, help=description)


def run(args: Namespace) -> None:
    root = find_index_root(args.repo)
    if args.action in ("set", "unset"):
        set_setting(root, args.key, getattr(args, "value", None), user=args.user, local=args.local)
        print_result(args, {"ok": True, "key": args.key}, lambda _: f"{args.action.title()} {args.key}.")
    elif args.action == "get":
        value = get_setting(root, args.key, user=args.user)
        print_result(args, {"key": args.key, "value": value}, lambda _: _format_value(value))
    else:
        settings = list_settings(root, user=args.user)
        print_result(
            args, settings, lambda _: [f"{key} = {_format_value(value)}" for key, value in settings.items()]
        )


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
