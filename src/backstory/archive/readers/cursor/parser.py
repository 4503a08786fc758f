"""Cursor keeps a conversation in up to three stores. The IDE's database outranks the CLI's files."""

from collections.abc import Iterator

from backstory.archive.model.events import Event, LogSource
from backstory.archive.readers.cursor import cli_transcripts, ide_database

_IDE_SUFFIX = ".vscdb"


def list_sources(path: str) -> Iterator[LogSource]:
    return (ide_database.list_sources if path.endswith(_IDE_SUFFIX) else cli_transcripts.list_sources)(path)


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    read = ide_database.read_events if source.path.endswith(_IDE_SUFFIX) else cli_transcripts.read_events
    return read(source, state, all_output=all_output)
