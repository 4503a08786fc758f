import re

from hypothesis import assume, given
from hypothesis import strategies as st

from backstory.archive.model.messages import FileEdit
from backstory.archive.readers.diffs import format_diff, format_replacement, parse_patch

TEXTS = st.lists(
    st.sampled_from(["a\n", "b\n", "c", "\n", "\td\r\n", "\f\u2028", "@@\n"])
    | st.integers(0, 15).map("{}\n".format),
    max_size=40,
).map("".join)


def apply_hunks(text: str, diff: str) -> str:
    """Apply `diff` strictly: every line number, line count and context line must be right."""
    old_lines, new_lines, index = re.findall(r"[^\n]*\n|[^\n]+", text), [], 0
    parts = re.split(r"(?m)^@@ -(\d+),(\d+) \+(\d+),(\d+) @@\n", diff)
    for *numbers, body in zip(*(parts[offset::5] for offset in range(1, 6)), strict=True):
        old_start, old_count, new_start, new_count = map(int, numbers)
        start = old_start - bool(old_count)
        assert start >= index
        new_lines += old_lines[index:start]
        assert len(new_lines) == new_start - bool(new_count)
        lines = [
            line if marker else line + "\n"
            for line, marker in re.findall(r"([^\n]*)\n(\\ No newline at end of file\n)?", body)
        ]
        index = start + old_count
        assert [line[1:] for line in lines if line[0] != "+"] == old_lines[start:index]
        new_lines += [line[1:] for line in lines if line[0] != "-"]
        assert len(new_lines) == new_start - bool(new_count) + new_count
    return "".join(new_lines + old_lines[index:])


@given(TEXTS, TEXTS)
def test_diff_transforms_old_text_into_new_text(old_text: str, new_text: str) -> None:
    assert apply_hunks(old_text, format_diff(old_text, new_text)) == new_text


@given(TEXTS, TEXTS, TEXTS, TEXTS, st.booleans())
def test_replacement_diff_equals_string_replacement(
    prefix: str, old_text: str, suffix: str, new_text: str, replace_all: bool
) -> None:
    assume(old_text)
    content = prefix + old_text + suffix
    diff = format_replacement(content, old_text, new_text, replace_all=replace_all)
    assert apply_hunks(content, diff) == content.replace(old_text, new_text, -1 if replace_all else 1)


def test_patch_sections_become_edits() -> None:
    patch = (
        "*** Begin Patch\n*** Add File: new.py\n+x\n*** Update File: a.py\n*** Move to: /w/b.py\n"
        "@@ class A\n@@ def f\n a\n\n-b\n+c\n*** End of File\n*** Delete File: old.py\n*** End Patch\n"
    )
    assert parse_patch(patch, "src") == [
        FileEdit("src/new.py", "create", "@@ -0,0 +1,1 @@\n+x\n"),
        FileEdit("/w/b.py", "rename", "@@\n a\n \n-b\n+c\n", "src/a.py"),
        FileEdit("src/old.py", "delete"),
    ]
