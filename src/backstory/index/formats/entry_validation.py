"""Validation of new entry lines. The meta volume cannot override these limits."""

from collections.abc import Iterator
from typing import NamedTuple

from backstory.core.budget import count_tokens
from backstory.core.errors import BackstoryError
from backstory.core.redaction import find_secret_kinds
from backstory.core.text import strip_control_characters
from backstory.index.formats.entry import (
    CODE_PREFIX,
    IndexEntry,
    is_table_key,
    parse_entry,
    split_field_items,
)
from backstory.index.formats.paths import parse_key
from backstory.index.formats.settings import CognitionBudget
from backstory.index.formats.tag_dictionary import TagDictionary

_EXPECTED_FORMAT = "one line: name[TAG]: F:.. | R:.. | A:.. | S:.."
_MAX_FIELD_CHARS = {"F": 160, "R": 360, "A": 400}
_MAX_FIELD_ITEMS = {"R": 8, "A": 6}
_MAX_CONSTRAINT_CHARS_BY_IMPORTANCE = {8: 600, 4: 200, 1: 50, 0: 600}  # 0: invalid tag


class RuleViolation(NamedTuple):
    field: str
    rule_code: str
    expected: str
    actual: str


def validate_entry(
    line: str,
    allowed_names: set[str],
    old_entry: IndexEntry | None,
    dictionary: TagDictionary,
    budget: CognitionBudget,
) -> Iterator[RuleViolation]:
    """Yield every rule that `line` violates. `old_entry` is the entry that it replaces."""
    if secret_kinds := find_secret_kinds(line):
        yield RuleViolation(
            "entry", "entry_holds_secret", "no secret values", ", ".join(sorted(set(secret_kinds)))
        )
    entry = parse_entry(line)
    if "\n" in line or strip_control_characters(line) != line:
        yield RuleViolation(
            "entry", "fras_structure_invalid", _EXPECTED_FORMAT, "a line break or control character"
        )
    elif entry is None:
        yield RuleViolation(
            "entry", "fras_structure_invalid", _EXPECTED_FORMAT, f"{line.count(' | ') + 1} segments"
        )
    else:
        if entry.name not in allowed_names:
            yield RuleViolation("name", "entry_name_mismatch", min(allowed_names, key=len), entry.name)
        if tag_error := dictionary.get_tag_error(entry.tag):
            yield RuleViolation("tag", "fras_tag_invalid", tag_error, entry.tag)
        elif "." in entry.tag and not (old_entry and old_entry.tag == entry.tag):
            yield RuleViolation("tag", "fras_tag_invalid", entry.tag.replace(".", ""), entry.tag)
        yield from _validate_field_sizes(entry)
        if not (old_entry and old_entry.relations == entry.relations):
            yield from _validate_relations(entry, budget)


def _validate_field_sizes(entry: IndexEntry) -> Iterator[RuleViolation]:
    max_constraint_chars = next(
        max_chars
        for min_importance, max_chars in _MAX_CONSTRAINT_CHARS_BY_IMPORTANCE.items()
        if entry.importance >= min_importance
    )
    for field, value in zip("FRAS", entry[2:], strict=True):
        rule_prefix = f"fras_{field.lower()}"
        max_field_chars = _MAX_FIELD_CHARS.get(field, max_constraint_chars)
        if not value:
            yield RuleViolation(field, f"{rule_prefix}_empty", "text, or - for nothing", "empty")
        if len(value) > max_field_chars:
            yield RuleViolation(
                field, f"{rule_prefix}_too_long", f"max_chars={max_field_chars}", f"char_count={len(value)}"
            )
        if (
            field in _MAX_FIELD_ITEMS
            and (item_count := len(split_field_items(value))) > _MAX_FIELD_ITEMS[field]
        ):
            yield RuleViolation(
                field,
                f"{rule_prefix}_too_many_items",
                f"max_items={_MAX_FIELD_ITEMS[field]}",
                f"item_count={item_count}",
            )


def _validate_relations(entry: IndexEntry, budget: CognitionBudget) -> Iterator[RuleViolation]:
    if non_canonical_items := [item for item in entry.relation_items if not _is_canonical(item)]:
        expected = "code:<relative path> or database://<source>/<namespace>/<table>"
        yield RuleViolation("R", "fras_r_not_canonical", expected, ",".join(non_canonical_items))
    token_count = count_tokens(entry.relations)
    for band in (budget.r or ()) if budget.mode == "enforce" else ():
        if band.min_c <= entry.importance <= band.max_c and token_count > band.max_tokens:
            yield RuleViolation(
                "R", "fras_r_over_budget", f"max_tokens={band.max_tokens}", f"tokens={token_count}"
            )


def _is_canonical(item: str) -> bool:
    try:
        key = parse_key(item)
    except BackstoryError:
        return False
    return is_table_key(item) or (bool(key) and item == CODE_PREFIX + key)
