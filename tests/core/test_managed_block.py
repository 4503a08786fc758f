import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.core.errors import BackstoryError
from backstory.core.managed_block import ManagedBlock

BLOCK = ManagedBlock("# START", "# END")
byte_fragments = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"# note", b"\xff", b" "]))


@given(st.sampled_from([b"", b"\xef\xbb\xbf"]), byte_fragments)
def test_remove_restores_original_bytes_after_insert(bom, parts):
    original = bom + b"".join(parts)
    inserted = BLOCK.insert(original, "one\ntwo")
    assert BLOCK.get_body(inserted) == "one\ntwo"
    assert BLOCK.insert(inserted, "one\ntwo") == inserted
    assert BLOCK.remove(BLOCK.insert(inserted, "three")) == original


def test_insert_replaces_block_in_place_and_removes_duplicate():
    data = b"a\r\n# START\r\nold\r\n# END\r\nb\r\n# START\r\nolder\r\n# END\r\n"
    assert BLOCK.insert(data, "new") == b"a\r\n# START\r\nnew\r\n# END\r\nb\r\n"


def test_write_body_rejects_unpaired_marker(tmp_path):
    path = tmp_path / "rules"
    path.write_bytes(b"# START\nmine\n")
    with pytest.raises(BackstoryError, match="rules: The lines"):
        BLOCK.write_body(path, "new")
    assert path.read_bytes() == b"# START\nmine\n"


def test_write_body_deletes_file_that_contains_only_the_block(tmp_path):
    path = tmp_path / "rules"
    assert BLOCK.write_body(path, "new")
    assert not BLOCK.write_body(path, "new")
    assert BLOCK.write_body(path, None)
    assert not path.exists()
