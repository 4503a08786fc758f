"""List the code that a table affects: every file that the index's R links reach from it, in either direction.

Examples:
  backstory cognition system impact --object database://primary/public/orders
  backstory cognition system impact --object orders --json
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.cli.output import print_result
from backstory.core.text import format_count
from backstory.index.formats.paths import find_index_root
from backstory.index.formats.table_refs import SCHEME, to_readable_ref
from backstory.index.lookup.table_impact import TableImpact, get_table_impact


def configure(parser: ArgumentParser) -> None:
    system = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "system", help="follow R links"
    )
    command = system.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "impact", help="start at a table"
    )
    command.add_argument(
        "--object", required=True, metavar="TABLE", help="a database:// ref or a table's name"
    )


def run(args: Namespace) -> None:
    print_result(args, get_table_impact(find_index_root(args.repo), args.object), _render_impact)


def _render_impact(table_impact: TableImpact) -> Iterator[str]:
    files = format_count(len(table_impact.affected_code_objects), "file")
    yield f"{to_readable_ref(table_impact.database_object_ref)} reaches {files}."
    for code in sorted(table_impact.affected_code_objects, key=lambda code: code.distance):
        *intermediate_refs, last = (
            to_readable_ref(ref) if ref.startswith(SCHEME) else ref.removeprefix("code:")
            for ref in code.path[1:]
        )
        yield f"{code.distance:>3}  {last}" + (
            f"  via {' > '.join(intermediate_refs)}" if intermediate_refs else ""
        )
