import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.core.errors import BackstoryError
from backstory.index.formats import table_refs
from backstory.index.formats.entry import parse_entry

NAMES = st.text(st.sampled_from(" %/[],|=#:\n.") | st.characters(codec="utf-8"), min_size=1)


@given(NAMES, NAMES)
def test_table_ref_round_trips_through_entry(namespace, table):
    ref = table_refs.build_table_ref("primary", namespace, table)
    readable_ref = table_refs.to_readable_ref(ref)
    name = readable_ref.rpartition("/")[2]

    entry = parse_entry(f"{name}[EB5T]: F:x | R:{readable_ref} | A:- | S:-")

    assert (entry.name, entry.relation_items) == (name, [readable_ref])
    assert table_refs.to_canonical_ref(readable_ref) == ref
    assert table_refs.parse_table_ref(ref) == ("primary", namespace, table)


def test_table_ref_has_canonical_and_readable_forms():
    ref = "database://p/a$b/%E8%AE%A2%20x%2Fy"
    assert table_refs.build_table_ref("p", "a$b", "订 x/y") == ref
    assert table_refs.to_readable_ref(ref) == "database://p/a$b/订 x%2Fy"


@pytest.mark.parametrize(
    "ref", ["orders", "p/public/t", "database://p/t", "database://p//t", "database://p/a/b/c"]
)
def test_to_canonical_ref_rejects_malformed_ref(ref):
    with pytest.raises(BackstoryError, match="does not name a table"):
        table_refs.to_canonical_ref(ref)
