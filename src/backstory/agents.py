"""One `AgentSpec` for each supported agent. Every hook imports this module, so it imports nothing heavy."""

import os
import sys
from typing import Literal, NamedTuple

# Separates a session id that two conversations share from the suffix that identifies the later one.
DUPLICATE_ID_SEPARATOR = "~"


class LogPattern(NamedTuple):
    """The files with `suffixes` in or below `directory`, which is relative to the agent's home."""

    directory: str
    suffixes: tuple[str, ...]
    subdirectory: str = ""  # search only `directory/*/subdirectory`, which may have more `*` segments
    prefix: str | None = None  # do not recurse, and match only names with this prefix
    ignored_names: tuple[str, ...] = ()
    # Environment variables that name one more such directory, each with the path to append to its value.
    directory_variables: tuple[tuple[str, str], ...] = ()
    path_variable: str = ""  # an environment variable that names one more such file
    # The other files whose changes count as changes to the log.
    companion: Literal["", "write-ahead log", "message directory", "title index"] = ""
    is_project_list: bool = False  # the file lists the logs, which are in the projects' own directories
    is_fallback: bool = False  # read only for sessions that have no other log


class AgentSpec(NamedTuple):
    name: str
    display_name: str
    default_home: str
    windows_home: str = ""  # replaces `default_home` on Windows
    home_variable: str = ""
    home_subdirectory: str = ""  # appended to the value of `home_variable`
    alternate_homes: tuple[str, ...] = ()  # also searched for logs, unless `home_variable` is set
    editors: tuple[str, ...] = ()  # the editors whose user directories are also searched
    log_patterns: tuple[LogPattern, ...] = ()
    reader: str = ""  # the module that implements `LogReader`; empty if the agent's logs are not read
    resume_command: str = ""
    session_id_variable: str = ""  # set in the processes that the agent starts
    process_marker_directory: str = ""  # holds a `<pid>.json` file for each running session
    keeps_log_open: bool = False


_VSCODE_BUILDS = ("Code", "Code - Insiders", "VSCodium")
_EXTENSION_EDITORS = (*_VSCODE_BUILDS, "Cursor", "Windsurf")
_TASK_HISTORY = ("api_conversation_history.json",)
EDITOR_ONLY_LOGS = ("state.vscdb", *_TASK_HISTORY)  # no command resumes their sessions
_CHAT_SESSIONS = (".jsonl", ".json")

_SPECS = (
    AgentSpec(
        name="claude",
        display_name="Claude Code",
        default_home="~/.claude",
        home_variable="CLAUDE_CONFIG_DIR",
        alternate_homes=("~/.config/claude",),
        log_patterns=(
            LogPattern("projects", (".jsonl",), ignored_names=("tool-results", "model-calls", "memory")),
            LogPattern("", (".jsonl",), prefix="history.", is_fallback=True),
        ),
        reader="backstory.archive.readers.claude.parser",
        resume_command="claude --resume",
        session_id_variable="CLAUDE_CODE_SESSION_ID",
        process_marker_directory="sessions",
    ),
    AgentSpec(
        name="codex",
        display_name="Codex CLI",
        default_home="~/.codex",
        home_variable="CODEX_HOME",
        log_patterns=(
            LogPattern("sessions", (".jsonl", ".jsonl.zst"), companion="title index"),
            LogPattern("archived_sessions", (".jsonl", ".jsonl.zst"), companion="title index"),
        ),
        reader="backstory.archive.readers.codex.parser",
        resume_command="codex resume",
        session_id_variable="CODEX_THREAD_ID",
        keeps_log_open=True,
    ),
    AgentSpec(
        name="gemini",
        display_name="Gemini CLI",
        default_home="~/.gemini",
        home_variable="GEMINI_CLI_HOME",
        home_subdirectory=".gemini",
        alternate_homes=("~/.cache/.gemini",),  # under the macOS sandbox
        log_patterns=(LogPattern("tmp", (".jsonl", ".json"), subdirectory="chats"),),
        reader="backstory.archive.readers.gemini.parser",
        resume_command="gemini --resume",
    ),
    AgentSpec(
        name="opencode",
        display_name="OpenCode",
        default_home="~/.local/share/opencode",
        home_variable="XDG_DATA_HOME",
        home_subdirectory="opencode",
        log_patterns=(
            # Preview releases use opencode-<channel>.db.
            LogPattern(
                "", (".db",), prefix="opencode", path_variable="OPENCODE_DB", companion="write-ahead log"
            ),
            LogPattern("storage/session", (".json",), companion="message directory"),
        ),
        reader="backstory.archive.readers.opencode.parser",
        resume_command="opencode --session",
    ),
    AgentSpec(
        name="cursor",
        display_name="Cursor",
        default_home="~/.cursor",
        home_variable="CURSOR_CONFIG_DIR",
        editors=("Cursor",),
        log_patterns=(
            LogPattern("globalStorage", ("state.vscdb",), prefix="", companion="write-ahead log"),
            LogPattern("projects", (".jsonl",), subdirectory="agent-transcripts"),
            LogPattern("chats", ("store.db",), subdirectory="*", prefix="", companion="write-ahead log"),
        ),
        reader="backstory.archive.readers.cursor.parser",
        resume_command="cursor-agent --resume",
    ),
    AgentSpec(
        name="vscode",
        display_name="VS Code Copilot Chat",
        default_home="~/.vscode-server/data/User",
        editors=_VSCODE_BUILDS,
        log_patterns=(
            LogPattern("workspaceStorage", _CHAT_SESSIONS, subdirectory="chatSessions"),
            LogPattern("workspaceStorage", (".jsonl",), subdirectory="GitHub.copilot-chat/transcripts"),
            LogPattern("globalStorage/emptyWindowChatSessions", _CHAT_SESSIONS),
            LogPattern("profiles", _CHAT_SESSIONS, subdirectory="workspaceStorage/*/chatSessions"),
            LogPattern("profiles", _CHAT_SESSIONS, subdirectory="globalStorage/emptyWindowChatSessions"),
        ),
        reader="backstory.archive.readers.vscode.parser",
    ),
    AgentSpec(
        name="copilot",
        display_name="GitHub Copilot CLI",
        default_home="~/.copilot",
        home_variable="COPILOT_HOME",
        log_patterns=(
            LogPattern("session-state", ("events.jsonl",), subdirectory=".", prefix=""),
            LogPattern("session-state", (".jsonl",), prefix=""),
        ),
        reader="backstory.archive.readers.copilot.parser",
        resume_command="copilot --resume",
    ),
    AgentSpec(
        name="pi",
        display_name="pi",
        default_home="~/.pi/agent",
        home_variable="PI_CODING_AGENT_DIR",
        log_patterns=(
            LogPattern("sessions", (".jsonl",), directory_variables=(("PI_CODING_AGENT_SESSION_DIR", ""),)),
        ),
        reader="backstory.archive.readers.pi.parser",
        resume_command="pi --session",
    ),
    AgentSpec(
        name="cline",
        display_name="Cline",
        default_home="~/.cline",
        home_variable="CLINE_DIR",
        editors=_EXTENSION_EDITORS,
        log_patterns=(
            LogPattern(
                "data/sessions",
                (".messages.json",),
                directory_variables=(("CLINE_SESSION_DATA_DIR", ""), ("CLINE_DATA_DIR", "sessions")),
            ),
            LogPattern(
                "globalStorage/saoudrizwan.claude-dev/tasks", _TASK_HISTORY, subdirectory=".", prefix=""
            ),
        ),
        reader="backstory.archive.readers.cline.parser",
        resume_command="cline --id",
    ),
    AgentSpec(
        name="qwen",
        display_name="Qwen Code",
        default_home="~/.qwen",
        home_variable="QWEN_HOME",
        log_patterns=tuple(
            LogPattern(
                "projects",
                (".jsonl",),
                subdirectory,
                prefix="",
                directory_variables=(("QWEN_RUNTIME_DIR", "projects"),),
            )
            for subdirectory in ("chats", "subagents/*")
        ),
        reader="backstory.archive.readers.qwen.parser",
        resume_command="qwen --resume",
    ),
    AgentSpec(
        name="kilo",
        display_name="Kilo Code",
        default_home="~/.local/share/kilo",
        home_variable="XDG_DATA_HOME",
        home_subdirectory="kilo",
        editors=_EXTENSION_EDITORS,
        log_patterns=(
            LogPattern("", (".db",), prefix="kilo", path_variable="KILO_DB", companion="write-ahead log"),
            LogPattern("globalStorage/kilocode.kilo-code/tasks", _TASK_HISTORY, subdirectory=".", prefix=""),
        ),
        reader="backstory.archive.readers.kilo.parser",
        resume_command="kilo --session",
    ),
    AgentSpec(
        name="kimi",
        display_name="Kimi Code",
        default_home="~/.kimi-code",
        home_variable="KIMI_CODE_HOME",
        log_patterns=(LogPattern("sessions", ("wire.jsonl",), subdirectory="*/agents/*", prefix=""),),
        reader="backstory.archive.readers.kimi.parser",
        resume_command="kimi --session",
    ),
    AgentSpec(
        name="goose",
        display_name="Goose",
        default_home="~/.local/share/goose",
        windows_home="%APPDATA%/Block/goose/data",
        home_variable="XDG_DATA_HOME",
        home_subdirectory="goose",
        log_patterns=(
            LogPattern(
                "sessions",
                ("sessions.db",),
                prefix="",
                directory_variables=(("GOOSE_PATH_ROOT", "data/sessions"),),
                companion="write-ahead log",
            ),
        ),
        reader="backstory.archive.readers.goose.parser",
        resume_command="goose session --resume --session-id",
    ),
    AgentSpec(
        name="continue",
        display_name="Continue",
        default_home="~/.continue",
        home_variable="CONTINUE_GLOBAL_DIR",
        log_patterns=(LogPattern("sessions", (".json",), prefix="", ignored_names=("sessions.json",)),),
        reader="backstory.archive.readers.continue_dev.parser",
        resume_command="cn --fork",  # `--resume` opens only the latest session
    ),
    AgentSpec(
        name="crush",
        display_name="Crush",
        default_home="~/.local/share/crush",
        windows_home="%LOCALAPPDATA%/crush",
        home_variable="XDG_DATA_HOME",
        home_subdirectory="crush",
        log_patterns=(
            LogPattern(
                "",
                ("projects.json",),
                directory_variables=(("CRUSH_GLOBAL_DATA", ""),),
                companion="write-ahead log",
                is_project_list=True,
            ),
        ),
        reader="backstory.archive.readers.crush.parser",
        resume_command="crush --session",
    ),
    AgentSpec(name="qoder", display_name="Qoder", default_home="~/.qoder", home_variable="QODER_CONFIG_DIR"),
)

AGENT_SPECS = {spec.name: spec for spec in _SPECS}
HOSTS = tuple(AGENT_SPECS)
AGENTS = tuple(spec.name for spec in _SPECS if spec.reader)  # the hosts whose logs are read


def get_agent_home(agent: str) -> str:
    """Return the absolute path of the agent's data directory."""
    spec = AGENT_SPECS[agent]
    override = os.environ.get(spec.home_variable) if spec.home_variable else None
    default = os.path.expandvars(spec.windows_home) if sys.platform == "win32" else ""
    home = os.path.join(override, spec.home_subdirectory) if override else default or spec.default_home
    return os.path.abspath(os.path.expanduser(home))


def get_editor_directory(editor: str) -> str:
    """Return the user directory of VS Code or a derived editor, such as "Code" or "Cursor"."""
    if sys.platform == "win32":
        base = os.environ.get("APPDATA") or "~/AppData/Roaming"
    elif sys.platform == "darwin":
        base = "~/Library/Application Support"
    else:
        base = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return os.path.abspath(os.path.join(os.path.expanduser(base), editor, "User"))


def list_location_variables() -> set[str]:
    """Return the environment variables that decide where logs are found."""
    patterns = [pattern for spec in _SPECS for pattern in spec.log_patterns]
    names = {spec.home_variable for spec in _SPECS if spec.reader} | {"XDG_CONFIG_HOME"}
    names |= {pattern.path_variable for pattern in patterns}
    return (names | {name for pattern in patterns for name, _ in pattern.directory_variables}) - {""}


def build_resume_command(agent: str, session_id: str, cwd: str) -> str | None:
    """Return the shell command (PowerShell on Windows) that resumes a session.

    For a sub-agent, pass its parent's `session_id`.
    """
    spec = AGENT_SPECS.get(agent)
    if not spec or not spec.resume_command or not session_id or session_id.startswith("-"):
        return None
    command = f"{spec.resume_command} {_quote_argument(session_id.partition(DUPLICATE_ID_SEPARATOR)[0])}"
    if not cwd:
        return command
    return f"cd {_quote_argument(cwd)}{';' if os.name == 'nt' else ' &&'} {command}"


def _quote_argument(argument: str) -> str:
    import shlex

    quoted = shlex.quote(argument)
    if os.name == "nt" and quoted != argument:
        return "'" + "".join(char * 2 if char in "'‘’‚‛" else char for char in argument) + "'"
    return quoted
