"""The repository's index settings: defaults, then `config.json`, then `config.local.json`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from backstory.index.formats.errors import IndexConfigError
from backstory.index.formats.paths import CONFIG_FILE, read_index_config

CONFIG_VERSION = 2
SCOPE_PROFILES = ("production", "full", "custom")

ScopeRole = Literal["index", "observe", "exclude"]

_EXCLUDED_DIRS = (
    "node_modules .next .output __pycache__ .venv venv .pytest_cache .mypy_cache .ruff_cache .tox .nox "
    "htmlcov"
)
_EXCLUDED_ROOT_DIRS = "backup backups build cache coverage dist target tmp uploads artifacts vendor"
_EXCLUDED_FILES = "*.backup.* *.bak .coverage"
_GENERATED_PATTERNS = (
    "**/static/**/lib/** **/static/**/libs/** **/static/**/plugins/** **/fonts/** **/third_party/** "
    "**/*.min.js **/*.min.css **/*.map **/*.svg **/*.crt **/*.lock **/*-lock.json **/*-lock.yaml **/go.sum"
)


class ScopeRule(Struct, frozen=True, kw_only=True):
    rule_id: str = ""
    action: ScopeRole
    pattern: str
    pattern_kind: Literal["file", "directory", "glob"] = "glob"
    reason: str = ""
    source: str = "user"
    created_by: str = ""
    order: int = 0
    enabled: bool = True
    exceptions: tuple[str, ...] | msgspec.UnsetType | None = msgspec.UNSET


class ManagedScope(Struct):
    profile: Literal["production", "full", "custom"] = "full"
    rules: list[ScopeRule] | None = None


class TokenBand(Struct):
    min_c: int
    max_c: int
    max_tokens: int


class WholeIndexBudget(Struct):
    target_tokens: int = 200_000
    warning_tokens: int = 300_000
    max_tokens: int = 400_000


class CognitionBudget(Struct):
    mode: Literal["enforce", "observe"] = "observe"
    whole_index: WholeIndexBudget = field(default_factory=WholeIndexBudget)
    r: list[TokenBand] | None = None


class OverviewDelivery(Struct):
    chunk_tokens: Annotated[int, Meta(ge=4000, le=24_000)] = 7000


class IndexSettings(Struct):
    exclude_dirs: list[str] = field(default_factory=_EXCLUDED_DIRS.split)
    exclude_root_dirs: list[str] = []
    exclude_files: list[str] = field(default_factory=_EXCLUDED_FILES.split)
    curation_exclude: list[str] = []
    hook_strict: bool = False
    ledger_enabled: bool = True
    line_ending_tolerance: bool = True
    code_cognition_batch_entries: Annotated[int, Meta(ge=1, le=200)] = 50
    maintain_transport_budget_bytes: Annotated[int, Meta(ge=16 << 10, le=192 << 10)] = 24 << 10
    database_cognition_batch_objects: Annotated[int, Meta(ge=1, le=200)] = 20
    database_cognition_batch_evidence_bytes: Annotated[int, Meta(ge=32 << 10, le=16 << 20)] = 64 << 10
    cognition_refresh_threshold: Annotated[int, Meta(ge=1, le=100_000)] = 30
    overview_delivery: OverviewDelivery = field(default_factory=OverviewDelivery)
    managed_scope: ManagedScope = field(default_factory=ManagedScope)
    cognition_budget: CognitionBudget = field(default_factory=CognitionBudget)


def build_default_config(locale: str, profile: str = "production") -> dict[str, Any]:
    generated_patterns = _GENERATED_PATTERNS.split() if profile == "production" else []
    rules = [
        ScopeRule(
            rule_id=f"generated-{order}",
            action="observe",
            pattern=pattern,
            reason="generated or vendored",
            source="builtin",
            created_by="backstory",
            order=order,
        )
        for order, pattern in enumerate(generated_patterns, 1)
    ]
    return {
        "version": CONFIG_VERSION,
        "locale": locale,
        "index_path": "aoci.txt",
        "exclude_dirs": _EXCLUDED_DIRS.split(),
        "exclude_root_dirs": _EXCLUDED_ROOT_DIRS.split(),
        "exclude_files": _EXCLUDED_FILES.split(),
        "hook_strict": False,
        "ledger_enabled": True,
        "line_ending_tolerance": True,
        "managed_scope": {
            "version": "managed-scope-policy/v2",
            "profile": profile,
            "observe_change_policy": "informational",
            "approval_mode": "inherit",
            "approval_thresholds": {"entry_removal_count": 25, "entry_removal_percent": 25},
            "rules": msgspec.to_builtins(rules),
        },
    }


def load_index_settings(root: Path) -> IndexSettings:
    return parse_settings(read_index_config(root, local=True))


def parse_settings(config: dict[str, Any]) -> IndexSettings:
    if config.get("version", CONFIG_VERSION) not in range(CONFIG_VERSION + 1):
        raise IndexConfigError(
            f"{CONFIG_FILE} has version {config['version']!r}; expected {CONFIG_VERSION}.",
            "Upgrade Backstory.",
        )
    try:
        return msgspec.convert(
            {key: value for key, value in config.items() if value is not None}, IndexSettings
        )
    except msgspec.ValidationError as error:
        raise IndexConfigError(
            f"A setting is not valid: {error}.",
            f"Change it with `backstory config set`, or edit {CONFIG_FILE}.",
        ) from None
