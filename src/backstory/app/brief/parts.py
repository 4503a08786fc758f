"""What the archive and the records each contribute to the brief. The defaults contribute nothing."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from backstory.app.brief.budget import BriefSection
from backstory.app.scoped_archive import ScopedArchive
from backstory.continuity.tasks.model import SkippedTask, Task


class ArchiveParts(Struct):
    last_session: Sequence[BriefSection] = ()
    request: str = ""  # of an unfinished session, with the files that it edited
    edited_files: Sequence[str] = ()
    errors: list[str] = []  # of that session, to find their fixes
    included_ids: set[str] = set()  # of the sessions that `last_session` already describes
    archive: ScopedArchive | None = None
    sync_warning: str = ""


class RecordParts(Struct, kw_only=True):
    task_sections: Sequence[BriefSection] = ()  # can be iterated more than once
    current_work: Sequence[BriefSection] = ()
    resolved_failures: Sequence[BriefSection] = ()
    background: Sequence[BriefSection] = ()
    topic: str = ""  # the caller's task, else the selected one
    errors: list[str] = []  # of open failures, to find their fixes in the archive
    task: Task | None = None
    reason: str = ""
    caution: str = ""
    skipped: list[SkippedTask] = []
    list_damaged_files: Callable[[], list[str]] = list  # complete once the sections have been consumed
