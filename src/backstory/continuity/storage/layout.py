"""The names of the files under `.aictx/`, and which of them Git may share."""

RECORDS_DIRECTORY = ".aictx"

POLICY = "continuity/portability.json"
HANDOFFS = "continuity/handoffs.jsonl"
DECISIONS = "continuity/decisions.jsonl"
FAILURES = "failure_memory/failure_patterns.jsonl"
STRATEGIES = "strategy_memory/strategies.jsonl"
TASKS = "tasks/threads"
SUBSYSTEMS = "continuity/semantic_repo"
AREAS = "area_memory/areas"
TASK_LOG_SUFFIX = ".events.jsonl"
REVIEWS = "continuity/reviews.jsonl"
FRAGMENTS = "continuity/fragments"  # rows that a branch added to a log, as `LOG.WRITER.jsonl`

ACTIVE_TASK = "tasks/active.json"
HANDOFF_SNAPSHOT = "continuity/handoff.json"
SUBSYSTEMS_SNAPSHOT = "continuity/semantic_repo.json"
AREAS_SNAPSHOT = "area_memory/areas.json"
ARCHIVE = "archive"  # aictx moves old rows to `archive/DIRECTORY/LOG-DATE.jsonl.gz`
MAX_FILE_BYTES = 64_000_000
MAX_ARCHIVED_PART_BYTES = 8_000_000  # after decompression
SNAPSHOTS = (ACTIVE_TASK, HANDOFF_SNAPSHOT, SUBSYSTEMS_SNAPSHOT, AREAS_SNAPSHOT)

# Backstory's local files are under a directory that aictx's policy already declares local-only.
LOCK = "store/backstory/lock"
QUARANTINE = "store/backstory/set-aside"
WORKTREE_COPIES = "store/backstory/worktrees"
PRIVATE_COPIES = "backstory-records"  # relative to the Git common directory
PRIVACY_GUARD = ".gitignore"
SHARING_CONSENT = "backstory-shares-records"  # relative to the Git common directory
TASK_CACHES = "backstory-task-cache"  # relative to the Git common directory
BACKUP_SIGNATURE = "backstory-records-signature"  # relative to the Git common directory
RESTORE_MARKER = "restore-pending"  # relative to `PRIVATE_COPIES`

ROW_LOGS = (HANDOFFS, DECISIONS, FAILURES, STRATEGIES)
LOGS = (f"{TASKS}/*{TASK_LOG_SUFFIX}", *ROW_LOGS)
ALL_LOGS = (*LOGS, REVIEWS, f"{FRAGMENTS}/*.jsonl")  # `LOGS` has only those that aictx's policy names
VIEWS = (f"{TASKS}/*.json", f"{SUBSYSTEMS}/*.json", f"{AREAS}/*.json")
ARCHIVED_LOGS = tuple({f"{ARCHIVE}/{log.partition('/')[0]}/*.jsonl.gz" for log in ROW_LOGS})
BACKED_UP = (*ALL_LOGS, *ARCHIVED_LOGS, *VIEWS, HANDOFF_SNAPSHOT, SUBSYSTEMS_SNAPSHOT, AREAS_SNAPSHOT)
PORTABLE = (
    f"{TASKS}/*.json",
    f"{TASKS}/*{TASK_LOG_SUFFIX}",
    POLICY,
    HANDOFFS,
    DECISIONS,
    f"{SUBSYSTEMS}/*.json",
    FAILURES,
    STRATEGIES,
    f"{AREAS}/*.json",
    "repo_map/config.json",
)
LOCAL_ONLY = (
    "boot/**",
    "cost/**",
    "delta/**",
    "indexes/**",
    "logs/**",
    "metrics/**",
    "store/**",
    "task_memory/**",
    "memory_graph/**",
    *SNAPSHOTS,
    "failure_memory/failure_index.json",
    "failure_memory/index.json",
    "failure_memory/failure_memory_status.json",
    "continuity/session.json",
    "continuity/last_execution_summary.md",
    "continuity/continuity_metrics.json",
    "continuity/dedupe_report.json",
    "continuity/staleness.json",
    "continuity/resume_capsule.md",
    "continuity/resume_capsule.json",
    "continuity/lifecycle_events.jsonl",
    "repo_map/index.json",
    "repo_map/manifest.json",
    "repo_map/status.json",
)


def to_repository_paths(*names: str) -> list[str]:
    """Convert names relative to `.aictx/` into paths relative to the repository root."""
    return [f"{RECORDS_DIRECTORY}/{name}" for name in names]
