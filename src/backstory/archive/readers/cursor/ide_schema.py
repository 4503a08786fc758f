"""The fields that are read from the conversation rows of Cursor's `state.vscdb`."""

from typing import Any

from msgspec import Struct, field


class BubbleHeader(Struct, rename="camel"):
    bubble_id: str


class HeaderChunk(Struct):
    headers: list[BubbleHeader]


class SubagentInfo(Struct, rename="camel"):
    parent_composer_id: str = ""


class WorkspaceUri(Struct, rename="camel"):
    fs_path: str = ""


class WorkspaceIdentifier(Struct):
    uri: WorkspaceUri | None = None


class TrackedBranch(Struct, rename="camel"):
    branch_name: str = ""


class TrackedRepository(Struct, rename="camel"):
    repo_path: str = ""
    branches: list[TrackedBranch] = field(default_factory=list)


class Composer(Struct, rename="camel"):
    composer_id: str = ""
    name: str | None = None
    created_at: float | None = None
    workspace_identifier: WorkspaceIdentifier | None = None
    tracked_git_repos: list[TrackedRepository] | None = None
    full_conversation_headers_only: list[BubbleHeader] | None = None
    subagent_info: SubagentInfo | None = None


class WorkspaceComposers(Struct, rename="camel"):
    all_composers: list[Composer] = field(default_factory=list)


class BubbleModel(Struct, rename="camel"):
    model_name: str = ""


class BubbleThinking(Struct):
    text: str = ""


class BubbleTool(Struct, rename="camel"):
    name: str = ""
    tool_call_id: str = ""
    status: str = ""
    # Each of the next three is a JSON string, an object or empty.
    raw_args: Any = None
    params: Any = None
    result: Any = None
    additional_data: dict[str, Any] | None = None


class Bubble(Struct, rename="camel"):
    type: int = 0
    bubble_id: str = ""
    text: str | None = None
    raw_text: str | None = None
    created_at: str | float | None = None
    timestamp: float | None = None
    model_info: BubbleModel | None = None
    thinking: BubbleThinking | None = None
    tool_former_data: BubbleTool | None = None
    workspace_project_dir: str | None = None
