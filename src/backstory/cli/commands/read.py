"""Print a message with its context, a range of messages, or one chunk.

Examples:
  backstory read 356523fd#353
  backstory read 356523fd#340-380 --budget 4000
  backstory read "$(backstory refs --emit paths | head -1)" --max-chars 2000
"""

from argparse import ArgumentParser, Namespace

from backstory.app.archive import Archive
from backstory.app.message_refs import is_chunk_reference, parse_ref, read_messages
from backstory.archive.search.views import NotFoundError
from backstory.cli.archive_options import add_sync_option, add_team_option, open_archive
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", metavar="REF", help="ID#N, ID#FIRST-LAST, a session id, or a chunk's path or file name")
    add("--budget", type=parse_positive_int, metavar="TOKENS", help="of messages (default for ID#N: 1500)")
    add("--max-chars", type=parse_positive_int, metavar="N", help="of a chunk")
    add_team_option(parser)
    add_sync_option(parser)


def run(args: Namespace) -> None:
    name = parse_ref(args.reference).name
    with open_archive(args) as archive:
        if is_chunk_reference(name):
            _print_chunk(args, archive)
            return
        archive.team |= "@" in name
        try:
            page = read_messages(archive, args.reference, args.budget)
        except NotFoundError:
            if name != args.reference:
                raise
            _print_chunk(args, archive)  # A chunk's file name may omit `.md`
            return
    result = {name: getattr(page, name) for name in ("session", "start", "messages", "next_ref")}
    print_result(args, result, lambda _: page.texts)
    if page.next_ref and not args.json:
        print_note(args, f"More: backstory read {page.next_ref}")


def _print_chunk(args: Namespace, archive: Archive) -> None:
    chunk = archive.read(args.reference, max_chars=args.max_chars)
    print_result(args, chunk, lambda chunk: chunk.content.rstrip("\n"))
    if chunk.truncated and not args.json:
        print_note(args, f"Cut at {args.max_chars:,} characters; the chunk has {chunk.bytes:,} bytes.")
