"""Record a note on a subsystem. Its earlier notes are kept.

Examples:
  backstory note payments "Retries can charge twice" --file src/payments/gateway.py
"""

from argparse import ArgumentParser, Namespace

from backstory.app.record import create_record
from backstory.cli.output import print_result
from backstory.cli.record_options import add_files_option, format_record_result
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("subsystem", metavar="SUBSYSTEM", help="its name")
    parser.add_argument("text", metavar="TEXT", help="what to remember about it")
    add_files_option(parser)


def run(args: Namespace) -> None:
    result = create_record(
        find_project_root(args.repo), "note", args.text, files=args.files, id=args.subsystem.strip()
    )
    print_result(args, result, format_record_result)
