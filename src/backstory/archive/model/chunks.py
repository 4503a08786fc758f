"""The chunk and its sidecar: the store's only source of truth."""

import os
import re
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.archive.analysis.results import FailedTest
from backstory.archive.model.messages import Commit, FileEdit, Message, Outcome, Role, Subtype, Verdict
from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.archive.model.results import TokenCounts
from backstory.core.text import strip_control_characters

PRODUCER = "backstory"
CHUNK_FORMAT = 2
CHUNK_FILE_NAME = re.compile(r"(\d{4})_(\d\d)(\d\d)_.+_([A-Za-z0-9-]+)_(\d{3,})(?:-c[0-9a-f]+)?\.md")
# The sidecar fields that redaction and `forget` apply to.
FREE_TEXT_FIELDS = (
    *("title", "branch", "cwd", "worktree", "model", "run_id", "prompt_id", "agent_model", "started_at"),
    *("completed_at", "workflow_phase", "mode", "skill_code", "framework_version", "source_file"),
    *("source_format", "import_id", "moved_to"),
)


class MessageSpan(Struct, array_like=True, gc=False):
    """The character range of a message's text in the `.md` file, followed by the message's other fields."""

    start: int
    length: int
    role: Role
    time: str
    key: str = ""
    call: str = ""
    exit: int | None = None
    failed: bool = False
    final: bool = False
    files: tuple[str, ...] = ()
    hidden: bool = False
    tool: str = ""
    outcome: Outcome = ""
    duration_ms: int | None = None
    subtype: Subtype = ""
    edits: tuple[FileEdit, ...] = ()
    verdict: Verdict = ""
    failed_tests: tuple[FailedTest, ...] = ()
    error_lines: tuple[str, ...] = ()
    passed_tests: tuple[str, ...] = ()
    commits: tuple[Commit, ...] = ()
    pull_requests: tuple[str, ...] = ()
    source_session: str = ""


class ResponseUsage(Struct, array_like=True, frozen=True, gc=False):
    """The tokens of one model response."""

    time: str
    model: str
    input: int  # without cache writes and reads
    cache_write: int
    cache_write_1h: int  # the part of `cache_write` that is kept for an hour, and priced higher
    cache_read: int
    output: int


class Sidecar(Struct, kw_only=True, omit_defaults=True):
    """The fields that aicx defines, then Backstory's."""

    id: str = ""
    schema_version: int | str = 1
    project: str
    agent: str
    date: str
    session_id: str
    cwd: str = ""
    kind: str
    frame_kind: str = ""
    run_id: str = ""
    prompt_id: str = ""
    agent_model: str = ""
    started_at: str = ""
    completed_at: str = ""
    token_usage: int | None = None
    findings_count: int | None = None
    workflow_phase: str = ""
    mode: str = ""
    skill_code: str = ""
    framework_version: str = ""
    source_file: str = ""
    source_format: str = ""
    import_id: str = ""
    content_sha256: str = ""

    producer: str = ""
    format: int = 0
    original_format: int = 0  # set if it was converted without its log, and so lacks newer fields
    prompts_only: bool = False  # read from the host's prompt history, for lack of a transcript
    redaction: int = 1  # the version of the redaction rules that its text has passed
    number: int = 0
    is_superseded: bool = msgspec.field(default=False, name="set_aside")  # turns that a rewritten log lacks
    repository: str = ""
    worktree: str = ""
    moved_to: str = ""  # the present location of `cwd`, if it was reassigned
    branch: str = ""
    model: str = ""
    title: str = ""  # the host's, if it gave one
    parent_id: str = ""
    forked: bool = False
    first_key: str = ""
    finished: bool = False
    tokens: TokenCounts = msgspec.field(default_factory=TokenCounts)
    automated: bool = False  # no person took part in the session
    usage: tuple[ResponseUsage, ...] = ()
    files_edited: list[str] = []
    messages: list[MessageSpan] = []


class Chunk(Struct):
    path: str  # relative to the store root, with `/`
    meta: Sidecar  # without its spans
    messages: list[Message]
    is_intact: bool = True  # false if the spans do not match the text, so that it had to be parsed
    overlap_count: int = 0  # leading messages that aicx copied from the previous chunk
    is_outdated: bool = False  # its files are in an older format, or were redacted by older rules
    redactor_state: bytes = b""  # identifies the values that loading it newly redacted

    @property
    def is_native(self) -> bool:
        return self.meta.producer == PRODUCER

    def get_visible_messages(self) -> list[Message]:
        return [message for message in self.messages[self.overlap_count :] if not message.hidden]


def compute_stable_id(*parts: str) -> int:
    """Return a 63-bit id for a chunk or session that is the same in every index and every rebuild."""
    return int.from_bytes(blake2b("\0".join(parts).encode(errors="replace"), digest_size=8).digest()) >> 1


def build_chunk_path(meta: Sidecar) -> str:
    # aicx's names have at most 20 characters of the id, or 20 and `-h`, so this name cannot collide.
    id_prefix = re.sub(r"[^A-Za-z0-9-]", "", meta.session_id)[:13]
    name = f"{id_prefix}-bs{compute_stable_id(meta.session_id):016x}"
    day = f"{meta.date[:4]}_{meta.date[5:7]}{meta.date[8:10]}"
    directory = f"{get_project_directory(meta.project)}/{day}/{meta.kind}/{meta.agent}"
    return f"{directory}/{day}_{meta.agent}_{name}_{meta.number:03}.md"


def get_project_directory(project: str) -> str:
    return NO_PROJECT if project == NO_PROJECT else f"store/{project}"


def get_absolute_path(root: Path, path: str) -> str:
    return os.path.normpath(f"{root}/{path}")


def get_sidecar_path(path: str) -> str:
    return path.removesuffix(".md") + ".meta.json"


_SPEAKER_PREFIXES = {
    "user": "user: ",
    "assistant": "assistant: ",
    "reasoning": "reasoning: ",
    "delegation": "system: (delegated) ",
    "summary": "system: (summary) ",
    "interrupt": "system: (interrupted) ",
    "plan": "tool: (plan)\n",
    "command": "tool: $ ",
    "shell": "tool: (typed) $ ",
    "edit": "tool: (edited) ",
}


def get_speaker_prefix(message: Message) -> str:
    """Return the prefix of a message's line. It begins with one of aicx's role words."""
    if prefix := _SPEAKER_PREFIXES.get(message.role):
        return prefix
    if message.exit is not None:
        return f"tool: (exit {message.exit})\n" if message.text else f"tool: (exit {message.exit})"
    return "tool: (failed) " if message.failed else "tool: "


def get_edited_files(messages: list[Message]) -> list[str]:
    edits = (message for message in messages if message.role == "edit" and not message.hidden)
    return list(dict.fromkeys(name for message in edits for name in message.files))


def is_valid_name(value: str) -> bool:
    return bool(value) and strip_control_characters(value) == value
