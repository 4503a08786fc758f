import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.setup.config_files import jsonc

KEYS = st.text('ab/*"\\,é', max_size=3)
VALUES = st.recursive(
    st.none() | st.integers() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
SEPARATORS = st.sampled_from(["", " ", "\n", "\n\t", ' // a, "note" }\n', "/* b, ] */"])


@st.composite
def jsonc_texts(draw: st.DrawFn) -> str:
    """An object with comments, irregular spacing and trailing commas in every legal position."""

    def serialize(value: object) -> str:
        if isinstance(value, dict):
            items, brackets = [f"{serialize(key)}:{serialize(item)}" for key, item in value.items()], "{}"
        elif isinstance(value, list):
            items, brackets = [serialize(item) for item in value], "[]"
        else:
            return draw(SEPARATORS) + json.dumps(value, ensure_ascii=False) + draw(SEPARATORS)
        comma = "," if items and draw(st.booleans()) else ""
        return (
            draw(SEPARATORS)
            + brackets[0]
            + ",".join(items)
            + comma
            + draw(SEPARATORS)
            + brackets[1]
            + draw(SEPARATORS)
        )

    return serialize(draw(st.dictionaries(KEYS, VALUES, max_size=3)))


def find_comments(text: str) -> list[str]:
    return re.findall(r'// a, "note" }|/\* b, ] \*/', text)


@given(jsonc_texts(), VALUES)
def test_put_then_delete_preserves_other_values_and_comments(text: str, value: object) -> None:
    added = jsonc.put_value(text, ("new", "list", 0), [value])
    removed = jsonc.delete_value(added, ("new", "list", 0))

    assert jsonc.parse(added) == jsonc.parse(text) | {"new": {"list": [[value]]}}
    assert jsonc.parse(removed) == jsonc.parse(text)
    assert find_comments(added) == find_comments(removed) == find_comments(text)


@given(jsonc_texts())
def test_delete_removes_any_key(text: str) -> None:
    document = jsonc.parse(text)
    for key in document:
        assert jsonc.parse(jsonc.delete_value(text, (key,))) == {
            k: v for k, v in document.items() if k != key
        }


@given(st.dictionaries(KEYS, VALUES, min_size=1), st.sampled_from([None, 2, 4, "\t"]))
def test_put_preserves_plain_json_formatting(document: dict[str, object], indent: int | str | None) -> None:
    text = json.dumps(document, indent=indent)
    added = jsonc.put_value(text, ("new", "key"), [1])

    assert added == json.dumps(document | {"new": {"key": [1]}}, indent=indent)
    assert jsonc.delete_value(added, ("new", "key")) == text


@pytest.mark.parametrize("text", ["{", "[]", '{"a": 1} x', '{"new": 3}', '{"new": []}', "{} /* open", "{,}"])
def test_put_rejects_invalid_or_mismatched_text(text: str) -> None:
    with pytest.raises(ValueError, match=r"."):
        jsonc.put_value(text, ("new", "key"), 1)
