from hypothesis import given
from hypothesis import strategies as st

from backstory.continuity.storage.encoding import is_sanitized, sanitize_fields
from tests.support import make_fake_token

TOKEN = make_fake_token()
KEYS = st.sampled_from(["goal", "name", "value", "password", "error_text", "failure_id", TOKEN, "a\x1b[0m"])
TEXTS = st.sampled_from(
    [
        "",
        "plainword",
        "DB_PASSWORD",
        "--password",
        "[REDACTED_KEY]",
        "a\r",
        TOKEN,
        f"{TOKEN[:9]}\0{TOKEN[9:]}",
    ]
)
VALUES = st.recursive(
    TEXTS | st.integers(),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(KEYS, items, max_size=2),
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_is_sanitized_accepts_only_fields_that_sanitizing_leaves_unchanged(fields):
    assert sanitize_fields(fields) == fields or not is_sanitized([fields])


def test_is_sanitized_accepts_ordinary_record():
    assert is_sanitized(
        [{"goal": "Round refunds once", "files": ["src/cart.py"], "git_context": {"dirty": True}}]
    )
