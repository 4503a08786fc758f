"""Export one session as Markdown or JSON, from the archive or directly from a log.

Examples:
  backstory extract 356523fd --conversation
  backstory extract --session 356523fd -o session.json
  backstory extract codex --file rollout.jsonl -o session.md
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from backstory.agents import AGENTS
from backstory.app.sessions.export import (
    SessionDocument,
    filter_transcript,
    read_log,
    render_export,
    write_export,
)
from backstory.archive.model.results import Transcript
from backstory.cli.archive_options import add_sync_option, open_archive
from backstory.cli.output import print_json, print_note, print_result
from backstory.cli.terminal import write_verbatim
from backstory.core.errors import BackstoryError
from backstory.core.text import format_count

_FORMATS = ("markdown", "md", "json")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", default="", metavar="ID|FILE|AGENT", help="short for --session, --file or --agent")
    add("--session", metavar="ID", default="", help="the session's id, or the start of it")
    add("--file", type=Path, help="a log to read, without storing it")
    add("-a", "--agent", default="")
    add("-o", "--output", type=Path, metavar="FILE", help="default: print it")
    add("--format", choices=_FORMATS + AGENTS, metavar="markdown|json", help="default: by the file's suffix")
    add("--conversation", action="store_true", help="only what was said, without tools and reasoning")
    add("--user-only", action="store_true", help="only the user's messages")
    add(
        "--max-message-chars",
        type=int,
        default=0,
        metavar="N",
        help="truncate longer messages; 0 is no limit",
    )
    add_sync_option(parser)


def run(args: Namespace) -> None:
    transcript = filter_transcript(
        _read_transcript(args),
        conversation=args.conversation,
        user_only=args.user_only,
        max_chars=args.max_message_chars,
    )
    output: Path | None = args.output
    if output is None or str(output) == "-":
        if args.json or args.format == "json":
            print_json(SessionDocument.from_transcript(transcript))
        else:
            write_verbatim(render_export(transcript, as_json=False))
        return
    is_json_by_suffix = output.suffix == ".json" or (args.json and output.suffix != ".md")
    as_json = args.format == "json" if args.format in _FORMATS else is_json_by_suffix
    write_export(render_export(transcript, as_json=as_json), output, args.file)
    print_result(args, {"path": output, "messages": len(transcript.messages)}, lambda _: [])
    print_note(args, f"Wrote {format_count(len(transcript.messages), 'message')} to {output}.")


def _read_transcript(args: Namespace) -> Transcript:
    """aicx accepts the agent as `--format`, as `--agent` and as a positional argument."""
    agent = args.agent or (args.format if args.format in AGENTS else "")
    if args.name in AGENTS or args.session or args.file:
        agent = agent or args.name
    elif Path(args.name).is_file() or Path(args.name).name != args.name:
        args.file = Path(args.name)
    else:
        args.session = args.name
    if args.file:
        return read_log(args.file, agent=agent, session_id=args.session)
    if not args.session:
        raise BackstoryError("No session was named.", "Give an id from `backstory sessions list`, or --file.")
    with open_archive(args) as archive:
        return archive.transcript(args.session, agent=agent)
