"""The state that a reader carries from one record to the next, and stores in a checkpoint."""

from functools import lru_cache
from typing import Any, Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from backstory.archive.model.messages import FileEdit
from backstory.core.redaction import redact

MAX_CHECKPOINT_ENTRIES = 200  # of each kind: pending calls, turns that can be rewound

_redact_name = lru_cache(maxsize=1024)(redact)  # many sessions repeat each directory, branch and model


class PendingCall(Struct, array_like=True, gc=False):
    """A call whose result has not been read yet."""

    kind: Literal["command", "tool", "edit", "plan", "question", "task"]
    keep_output: Literal["always", "on failure", "never"] = "always"
    tool: str = ""
    started_at: str = ""
    may_commit: bool = False
    may_create_pull_request: bool = False
    is_compound: bool = False  # a command with several steps, so a failure does not rule out its writes
    arguments: tuple[str, ...] = ()
    edits: tuple[FileEdit, ...] = ()
    plan: str = ""


class ParserState(Struct):
    calls: dict[str, PendingCall] = field(default_factory=dict)
    background_calls: dict[str, str] = field(default_factory=dict)  # the call id for each process or task id
    cwd: str = ""
    branch: str = ""
    model: str = ""
    title: str = ""
    has_request: bool = False
    ends_with_text: bool = False  # the last message is assistant text, which may be the final answer
    has_recognized_action: bool = False  # a command or an edit
    unrecognized_tool: str = ""  # the last tool that seems to run commands or edit files

    @property
    def can_checkpoint(self) -> bool:
        """False while a pending call holds file content or a plan, which only a chunk may store."""
        return not any(call.plan or any(edit.diff for edit in call.edits) for call in self.calls.values())

    def redact(self) -> Self:
        calls = {
            call_id: replace(
                call,
                tool=_redact_name(call.tool),
                arguments=tuple(map(redact, call.arguments)),
                edits=tuple(
                    replace(edit, path=redact(edit.path), old_path=redact(edit.old_path))
                    for edit in call.edits
                ),
            )
            for call_id, call in self.calls.items()
        }
        names = ("cwd", "branch", "model", "title", "unrecognized_tool")
        return replace(self, calls=calls, **{name: _redact_name(getattr(self, name)) for name in names})


def put_bounded[K](
    entries: dict[K, Any], key: K, value: Any, max_count: int = MAX_CHECKPOINT_ENTRIES
) -> None:
    """Set `entries[key]`, and remove the oldest entry if there are then more than `max_count`."""
    entries[key] = value
    if len(entries) > max_count:
        del entries[next(iter(entries))]
