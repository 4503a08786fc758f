"""Every command's name, group and summary, so that help and dispatch import none of them."""

# (name and aliases, module under `cli.commands`, summary)
CommandSpec = tuple[tuple[str, ...], str, str]

LEGACY_GROUP = "Spellings from aicx, aictx and AOCI-CODE"
COMMAND_GROUPS: dict[str, list[CommandSpec]] = {
    "Everyday commands": [
        (("install",), "install", "Connect your agents, once for all repositories"),
        (("status",), "status", "Summarize agents, history, records and the index"),
        (("resume",), "resume", "Print the brief: what was done here, and what is next"),
        (("search",), "search", "Search everything that any agent said or did"),
        (("read", "open"), "read", "Open a search result by its ref"),
        (("sessions",), "sessions", "List sessions; show one's transcript or diff"),
        (("why",), "why", "Explain a file, line, commit or table"),
        (("blame",), "blame", "Show the commit and session behind each line"),
        (("locate",), "locate", "Find the files for a task"),
        (("decide",), "decide", "Record a decision"),
        (("task",), "task", "Start, update, close and list tasks"),
        (("usage",), "usage", "Show tokens and estimated cost"),
        (("ui", "dashboard"), "ui", "Browse all of it on a local page"),
    ],
    "Setup": [
        (("demo",), "demo", "Run a small example in a temporary directory"),
        (("init",), "init", "Share this repository's records through Git, or start its index"),
        (("doctor", "health"), "doctor", "Diagnose and repair the installation"),
        (("config",), "config", "Show or change settings"),
        (("completion",), "completion", "Print a shell completion script"),
        (("uninstall",), "uninstall", "Undo install and init, and keep the data"),
    ],
    "History": [
        (("sync", "all", "claude", "codex", "store"), "sync", "Read new logs now (searches do this too)"),
        (("list",), "list", "Show log directories, and disk use by project"),
        (("intents",), "intents", "List requests, decisions and outcomes from sessions"),
        (("extract",), "extract", "Export a session as Markdown or JSON"),
        (("artifacts",), "artifacts", "Write a summary, timeline and triage page to commit"),
        (("attach",), "attach", "Assign history from moved or deleted directories to this repository"),
        (("embed",), "embed", "Enable semantic search"),
        (("forget",), "forget", "Permanently delete sessions, projects or passages"),
        (("team",), "team", "Share and search history on an OpenSearch cluster"),
    ],
    "Records": [
        (("records",), "records", "List, confirm and retract records"),
        (("note",), "note", "Record a note on a subsystem"),
        (("failure",), "failure", "Add, list and resolve failures"),
        (("finalize",), "finalize", "Record how a session ended"),
        (("portability",), "portability", "Check and compact the records shared through Git"),
        (("repair",), "repair", "Repair records and the index after a merge conflict"),
    ],
    "Code index (start one with `backstory init --index`)": [
        (("overview",), "overview", "Print the entries, or those relevant to a task"),
        (("verify",), "verify", "List the files whose entries are stale or missing"),
        (("check",), "check", "Run verify in CI, optionally on changed files only"),
        (("scan",), "scan", "Record the file hashes that verify compares against"),
        (("update-entry",), "update_entry", "Write one entry"),
        (("remove-entry",), "remove_entry", "Remove one entry"),
        (("database",), "database", "Index a database schema"),
    ],
    LEGACY_GROUP: [
        (("steer",), "steer", "List stored chunks by filter (see `sessions list`)"),
        (("refs",), "refs", "List the paths of recent chunks (see `sessions list`)"),
        (("map",), "map", "Query or refresh the symbol map (see `locate`)"),
        (("cognition",), "cognition", "List the code that uses a table (see `why TABLE`)"),
        (("migrate",), "migrate", "Convert ~/.ai-contexters"),
    ],
    "Called by agents and Git": [
        (("mcp", "serve"), "mcp", "Serve the MCP tools over stdio"),
        (("hook",), "hook", "Handle an agent's hook event"),
        (("merge-driver",), "merge_driver", "Merge a record or index file"),
    ],
}

# Commands of aicx, aictx and AOCI-CODE that do not exist here, mapped to their replacements
REPLACEMENT_COMMANDS = {
    **dict.fromkeys(("next", "suggest", "reuse", "reflect", "prepare"), "resume --task TEXT"),
    **dict.fromkeys(("view", "report"), "ui"),
    "guard": "why PATH",
    "internal": "decide TEXT",
    "mcp-server": "mcp",
    "clean": "uninstall --here",
    **dict.fromkeys(("index", "warmup"), "embed"),
    "tail": "intents --limit N",
    "conversations": "extract",
    "state": "sync --full-rescan",
    "scope": "config set",
}

COMMANDS = {name: command for group in COMMAND_GROUPS.values() for command in group for name in command[0]}
