"""Convert a legacy single-file index into a manifest, a meta volume and a code volume."""

import re

from backstory.index.formats import manifest, tag_dictionary, templates
from backstory.index.formats.entry import match_entry_head, parse_tag
from backstory.index.formats.paths import CODE_FILE, MANIFEST_FILE, META_FILE
from backstory.index.formats.volume import BOM, Volume


def convert_legacy_index(text: str, root: str, project: str) -> dict[str, str]:
    lines = [line.rstrip("\r") for line in text.lstrip(BOM).rstrip("\r\n").split("\n")]
    body_start = next((index for index, line in enumerate(lines) if line.startswith("===")), len(lines))
    header = [line.strip() for line in lines[:body_start] if line.strip()]
    if body_start == len(lines) and not any(tag_dictionary.TagDictionary(header).axes.values()):
        raise manifest.make_invalid_file_error(
            MANIFEST_FILE, f"neither starts with `{manifest.MANIFEST_MARKER}` nor is a single-file index"
        )
    declared_locales = [
        line.removeprefix("#Locale:").strip() for line in header if line.startswith("#Locale:")
    ]
    locale = declared_locales[0] if declared_locales and declared_locales[0] in manifest.LOCALES else "zh-CN"
    code = "\n".join([Volume.marker, "", *map(_join_constraints, lines[body_start:]), ""])
    comments = [_to_comment(line) for line in header if not line.startswith("#Locale:")]
    dictionary = comments + _complete_dictionary(comments, Volume.parse(code, root), locale)
    return {
        META_FILE: templates.render_meta(locale, dictionary),
        CODE_FILE: code,
        MANIFEST_FILE: templates.render_manifest(locale, project),
    }


def _join_constraints(line: str) -> str:
    """`S1:a | S2:b` becomes `S:a; b`."""
    prefix, *constraints = re.split(r" \| S\d*:", line)
    return f"{prefix} | S:{'; '.join(constraints)}" if constraints and match_entry_head(line) else line


def _to_comment(line: str) -> str:
    reserved = manifest.is_reserved(line) or line.startswith(("#Volume:", *manifest.META_ONLY_PREFIXES))
    return line if line.startswith("#") and not reserved else f"# {line}"


def _complete_dictionary(header: list[str], code: Volume, locale: str) -> list[str]:
    """Dictionary lines for the axes that the header lacks, and for symbols that entries use undeclared."""
    declared = tag_dictionary.TagDictionary(header).axes
    lines = [line for line in templates.DEFAULT_DICTIONARIES[locale]["code"] if not declared[line[1]]]
    known = tag_dictionary.TagDictionary(header + lines).axes
    tags = [
        tag
        for line in code.lines.values()
        if (head_match := match_entry_head(line)) and (tag := parse_tag(head_match[2]))
    ]
    for axis, used_symbols in zip(tag_dictionary.AXIS_NAMES, zip(*tags, strict=True), strict=False):
        if undeclared := sorted(set(used_symbols) - {"", *known[axis]}):
            words = " ".join(f"{symbol}-imported" for symbol in undeclared)
            lines.append(f"#{tag_dictionary.AXIS_NAMES[axis]}: {words}")
    return lines
