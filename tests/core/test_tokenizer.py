from hypothesis import example, given
from hypothesis import strategies as st

from backstory.core.tokenizer import format_terms, tokenize


@given(st.text(st.sampled_from("aeisgnHTPX019 _-.\n—éßİ密码ёﬁ½") | st.characters(codec="utf-8")))
@example("parseHTTPResponse retries—twice_daily")
@example("x" * 200 + " kept")
def test_indexed_terms_equal_query_terms(text):
    assert format_terms(text).split() == " ".join(tokenize(text)).split()
