"""Export one session, from the archive or directly from a log."""

from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.archive.model.messages import Message
from backstory.archive.model.results import Session, Transcript, TranscriptCommand
from backstory.archive.operations.export import filter_transcript as filter_transcript
from backstory.archive.operations.export import read_log as read_log
from backstory.archive.operations.export import render_markdown
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, write_atomic


class SessionDocument(Struct):
    session: Session
    messages: list[Message]
    commands: list[TranscriptCommand]
    start: int  # the position of the first message in the session
    next_ref: str | None = None  # names the messages that a budget left out

    @classmethod
    def from_transcript(cls, transcript: Transcript, next_ref: str | None = None) -> SessionDocument:
        return cls(transcript.session, transcript.messages, transcript.commands(), transcript.start, next_ref)


def render_export(transcript: Transcript, *, as_json: bool) -> str:
    if not as_json:
        return render_markdown(transcript)
    return (
        msgspec.json.format(msgspec.json.encode(SessionDocument.from_transcript(transcript))).decode() + "\n"
    )


def write_export(text: str, output_path: Path, log_path: Path | None) -> None:
    """Write `text` to a private file. `log_path`, the session's source, is never overwritten."""
    if output_path.exists() and (not output_path.is_file() or (log_path and output_path.samefile(log_path))):
        raise BackstoryError(f"{output_path} is the log itself, or not a regular file.", "Give another path.")
    output_path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(output_path, text.encode(), mode=PRIVATE_FILE_MODE)
