"""The sharing policy of a worktree, and the Git ignore and attribute rules that implement it."""

from pathlib import Path

from backstory.continuity.storage import layout
from backstory.continuity.storage.json_parsing import Fields, parse_documents
from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join
from backstory.core.managed_block import ManagedBlock

VERSION = 2
PROFILE = "team-safe"
IGNORE_BLOCK = ManagedBlock("# AICTX:START gitignore", "# AICTX:END gitignore")
ATTRIBUTES_BLOCK = ManagedBlock("# AICTX:START gitattributes", "# AICTX:END gitattributes")
BLOCKS = {".gitignore": IGNORE_BLOCK, ".gitattributes": ATTRIBUTES_BLOCK}


def load_policy(root: Path) -> Fields:
    path = safe_join(root, f"{layout.RECORDS_DIRECTORY}/{layout.POLICY}")
    return next(iter(parse_documents(path.read_bytes())), {}) if path.is_file() else {}


def get_sharing_choice(root: Path) -> bool | None:
    """Return the policy's `enabled` value, else the `.gitignore` block's mode, else None."""
    if isinstance(enabled := load_policy(root).get("enabled"), bool):
        return enabled
    path = root / ".gitignore"
    rules = path.read_bytes().partition(IGNORE_BLOCK.start.encode())[2] if path.is_file() else b""
    return f"# mode: {get_mode_name(True)}".encode() in rules if rules else None


def check_format_version(version: object, supported_version: int, name: str) -> None:
    if isinstance(version, int) and version > supported_version:
        raise BackstoryError(
            f"{name} has format version {version}, and this Backstory writes version {supported_version}.",
            "Upgrade Backstory.",
        )


def get_mode_name(portable: bool) -> str:
    return "portable-continuity" if portable else "local-only"


def build_policy(portable: bool) -> Fields:
    policy: Fields = {
        "version": 1,
        "enabled": portable,
        "mode": get_mode_name(portable),
        "policy_version": VERSION,
    }
    if portable:
        policy |= {
            "profile": PROFILE,
            "portable_patterns": layout.to_repository_paths(*layout.PORTABLE),
            "local_only_patterns": layout.to_repository_paths(*layout.LOCAL_ONLY),
            "merge_policy": {
                "transport": "git",
                "external_tool_required": False,
                "jsonl_merge_driver": "union",
                "portable_jsonl_patterns": layout.to_repository_paths(*layout.LOGS),
                "managed_gitattributes": ".gitattributes",
            },
        }
    return policy


def build_ignore_rules(portable: bool) -> str:
    """Build an allowlist, because Git cannot re-include a file whose parent directory is ignored."""
    rules = [f"# mode: {get_mode_name(portable)}"]
    if not portable:
        return "\n".join([*rules, f"{layout.RECORDS_DIRECTORY}/"])
    rules += [f"{layout.RECORDS_DIRECTORY}/*", f"!{layout.RECORDS_DIRECTORY}/"]
    for pattern in layout.to_repository_paths(*layout.PORTABLE):
        components = pattern.split("/")
        for depth in range(2, len(components)):
            directory = "/".join(components[:depth])
            rules += [f"!{directory}/", f"{directory}/*"]
        rules.append(f"!{pattern}")
    return "\n".join(dict.fromkeys(rules))


def build_attribute_rules(portable: bool) -> str | None:
    rules = [f"{pattern} merge=union" for pattern in layout.to_repository_paths(*layout.LOGS)]
    return "\n".join([f"# profile: {PROFILE}", *rules]) if portable else None


def are_rules_equal(actual: str | None, expected: str | None) -> bool:
    """Compare two rule blocks, ignoring blank lines and free-text comments."""

    def normalize_rules(block: str | None) -> list[str]:
        lines = [line.strip() for line in (block or "").split("\n") if line.strip()]
        return [line for line in lines if line[0] != "#" or line.startswith(("# mode:", "# profile:"))]

    return normalize_rules(actual) == normalize_rules(expected)


def is_policy_in_sync(root: Path, portable: bool) -> bool:
    """Compare all keys but the local-only patterns, which vary by aictx version and have no effect."""
    stored_policy = load_policy(root)
    return all(
        stored_policy.get(key) == value
        for key, value in build_policy(portable).items()
        if "local_" not in key
    )
