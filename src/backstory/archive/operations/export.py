"""Export a session as a document, from the store or directly from a log."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from backstory.agents import AGENTS
from backstory.archive.model.chunks import get_speaker_prefix
from backstory.archive.model.events import LogSource
from backstory.archive.model.messages import Message
from backstory.archive.model.results import Transcript
from backstory.archive.operations.patch import format_patch
from backstory.archive.storage.chunk_files import load_chunk
from backstory.core.errors import BackstoryError

_SPEAKERS = {"user": "User", "delegation": "Parent agent", "assistant": "Assistant"}


def filter_transcript(
    transcript: Transcript, *, conversation: bool = False, user_only: bool = False, max_chars: int = 0
) -> Transcript:
    """Apply the options, and drop the messages that aicx duplicates across chunks."""
    roles = {"user"} if user_only else set(_SPEAKERS) if conversation else None
    unique_messages = {
        (message.time, message.role, message.text, position if message.key else -1): message
        for position, message in enumerate(transcript.messages)
    }
    messages = [
        structs.replace(
            message, text=f"{message.text[:max_chars]}… [{len(message.text) - max_chars:,} characters cut]"
        )
        if 0 < max_chars < len(message.text)
        else message
        for message in unique_messages.values()
        if roles is None or message.role in roles
    ]
    return Transcript(transcript.session, messages)


def render_markdown(transcript: Transcript) -> str:
    session = transcript.session
    fields = {
        "Session": f"{session.session_id} ({session.agent})",
        "Forked from" if session.forked else "Sub-agent of": session.parent_id,
        "Project": session.project,
        "Directory": session.cwd,
        "Branch": session.branch,
        "Model": session.model,
        "Edited": ", ".join(session.files_edited),
    }
    field_list = "\n".join(f"- {name}: {escape_markdown(value)}" for name, value in fields.items() if value)
    blocks = [
        f"# {escape_markdown(session.title or session.session_id)}",
        field_list,
        *_iter_blocks(transcript.messages),
    ]
    return "\n\n".join(blocks) + "\n"


def escape_markdown(text: str) -> str:
    """Collapse `text` to one line and escape its Markdown syntax."""
    # An underscore inside a word needs no escape, nor does `#` or `>` after the start.
    return re.sub(r"[\\`*\[\]<&~_#>](?<!\w_(?=\w))(?<!.[#>])", r"\\\g<0>", " ".join(text.split()))


def _iter_blocks(messages: list[Message]) -> Iterator[str]:
    """Quote conversation text and fence tool text, so that neither can imitate another message."""
    for message in messages:
        if name := _SPEAKERS.get(message.role):
            yield f"## {name}, {message.time[:10]} {message.time[11:19]} UTC"
            yield "\n".join(f"> {line}".rstrip() for line in message.text.split("\n"))
        else:
            prefix = get_speaker_prefix(message).removeprefix("tool: ")
            yield _fence_text(prefix + message.text)
            yield from (_fence_text(format_patch(edit), "diff") for edit in message.edits if edit.diff)


def _fence_text(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def read_log(path: Path, *, agent: str = "", session_id: str = "") -> Transcript:
    """Parse the session in the log at `path` as a sync would, without writing to the store."""
    from backstory.archive.readers.registry import get_reader

    if not path.is_file():
        raise BackstoryError(f"{path} is not a file.", "Give the path of an agent's log.")
    if agent not in ("", *AGENTS):
        raise BackstoryError(f"agent {agent!r} has no log reader.", f"Use one of {', '.join(AGENTS)}.")
    for reader in map(get_reader, [agent] if agent else AGENTS):
        sources = []
        with suppress(Exception):  # another agent's log can fail in any way
            sources = [
                source
                for source in reader.list_sources(str(path.absolute()))
                if source.session_id.startswith(session_id)
            ]
        if len(sources) > 1:
            raise BackstoryError(f"{path} contains {len(sources)} sessions.", "Give a session id.")
        with suppress(*[] if agent else [BackstoryError]):  # a later reader may recognize the format
            if sources and (transcript := _ingest_into_temporary_store(sources[0], path.stat().st_size)):
                return transcript
    raise BackstoryError(
        f"{path} contains no such session of {agent or 'any known agent'}.", "Check the path."
    )


def _ingest_into_temporary_store(source: LogSource, log_bytes: int) -> Transcript | None:
    from tempfile import TemporaryDirectory

    from backstory.archive.ingest.job_context import JobContext
    from backstory.archive.ingest.read_job import ReadJob, run_read_job
    from backstory.archive.model.repository_resolver import RepositoryResolver
    from backstory.archive.model.settings import ArchiveSettings
    from backstory.archive.model.summaries import summarize_session

    with TemporaryDirectory() as directory:
        context = JobContext(Path(directory), ArchiveSettings(), RepositoryResolver({}, {}))
        updates = list(run_read_job(context, ReadJob(source=source, log_bytes=log_bytes)))
        if failure := updates[-1].failure:
            raise BackstoryError(f"{source.path} {failure}.")
        summaries = {
            written.summary.path: written.summary for update in updates for written in update.written
        }
        if not (summary := summarize_session(list(summaries.values()))):
            return None
        chunks = [load_chunk(context.root, chunk_ref.path) for chunk_ref in summary.chunks]
        return Transcript(
            summary.session, [message for chunk in chunks for message in chunk.get_visible_messages()]
        )
