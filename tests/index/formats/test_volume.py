import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.index.formats.entry import EntryTag, IndexEntry, parse_entry, parse_tag
from backstory.index.formats.volume import TableVolume, Volume, is_storable_path
from backstory.index.storage import loader
from tests.index.support import make_entry_line
from tests.support import SAMPLES, copy_sample

AOCI = SAMPLES / "aoci"
MARKER = Volume.marker
VOLUMES = ["shop/aoci.code.txt", "roots/spaced.code.txt", "roots/windows.code.txt"]
ENCODINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "boms": lambda text: "\ufeff\ufeff" + text,
    "no final newline": lambda text: text.rstrip("\n"),
    "all of them": lambda text: "\ufeff" + text.rstrip("\n").replace("\n", "\r\n"),
    "mixed endings": lambda text: text.replace("\n", "\r\n", 3),
}


def read_expected_paths(name: str) -> list[str]:
    rows = [row.split("\t") for row in (AOCI / "expected-paths.tsv").read_text().splitlines()]
    return [path for file, path in rows if file == name]


def read_sample(name: str) -> str:
    return (AOCI / name).read_bytes().decode()


@pytest.mark.parametrize("saved", ENCODINGS)
@pytest.mark.parametrize("name", VOLUMES)
def test_samples_round_trip_and_resolve(name, saved):
    text = ENCODINGS[saved](read_sample(name))
    volume = Volume.parse(text, "/some/clone")
    assert volume.text == text
    assert list(volume.lines) == read_expected_paths(name)
    assert volume.lines == Volume.parse(read_sample(name), "/another").lines


@pytest.mark.parametrize("saved", ENCODINGS)
def test_database_sample_round_trips(saved):
    text = ENCODINGS[saved](read_sample("shop/aoci.database.txt"))
    volume = TableVolume.parse(text, "/")
    assert volume.text == text
    assert list(volume.lines) == ["database://primary/public/order_lines", "database://primary/public/orders"]


def test_sample_index_loads_unchanged(repo):
    copy_sample("aoci/shop", repo)
    index = loader.load_index(repo)
    assert index.files == {path.name: path.read_bytes() for path in (AOCI / "shop").iterdir()}
    assert index.dictionaries["code"].axes["B"] == {"G": "-General", "OR": "-Orders"}
    assert index.dictionaries["database"].get_size_bands(150) == ["S"]


def test_legacy_sample_resolves(repo):
    (repo / "aoci.txt").write_text(read_sample("roots/legacy.aoci.txt"))
    assert list(loader.load_index(repo).code.lines) == read_expected_paths("roots/legacy.aoci.txt")


@pytest.mark.parametrize(
    ("headers", "root", "directories"),
    [
        (["/w/shop/", "/w/shop/a/"], "/w/shop", ["", "a"]),
        (["/w/shop/a/"], "/w/shop", ["a"]),
        (["/w/shop/.trees/x/", "/w/shop/.trees/x/a/"], "/w/shop", ["", "a"]),
        (["/w/shop/a/", "/w/shop/b/"], "/w/shop", ["a", "b"]),
        (["/w/my shop/", "/w/my shop/a b/"], "/elsewhere", ["", "a b"]),
        (["/w/my shop/", "/w/my/a/", "/w/my shop/b/"], "/w/my shop", ["", "a", "b"]),
        (["/w/shop/", "/home/ann/shop/", "/home/ann/shop/a/"], "/w/shop", ["", "", "a"]),
        (["/w/shop/", "/w/shop-two/a/"], "/elsewhere", ["shop", "shop-two/a"]),
        (["Shop c:\\w\\", "C:/w/a/"], "/elsewhere", ["", "a"]),
        (["/w/", "/w/a/ moved from /w/b/", "Only words"], "/elsewhere", ["", "a", None]),
        (["/a/", "/b/"], "/elsewhere", [None, None]),
    ],
)
def test_headers_resolve_in_any_clone(headers, root, directories):
    text = "\n".join([MARKER, *(f"==={header}===" for header in headers)])
    assert Volume.parse(text, root).layout.directories == directories


def test_parse_entry_and_parse_tag():
    assert parse_entry("[...id].tsx[EU5T]: F:a|b | R:x,,y | A:- | S:-") == IndexEntry(
        "[...id].tsx", "EU5T", "a|b", "x,,y", "-", "-"
    )
    assert parse_entry("a.py[EU5T]: F:a | b | R:- | A:- | S:-") is None
    assert parse_tag("POR9XM") == parse_tag("P.OR.9.X.M") == EntryTag("P", "OR", "9", "X", "M")
    assert [parse_tag(tag) for tag in ("P9M", "PG0M", "P,G9M", "PG9")] == [None] * 4


def test_edits_change_only_their_own_lines():
    text = read_sample("shop/aoci.code.txt") + "\n# the end\n"
    volume = Volume.parse(text, "/clone")
    stock = volume.lines["store/stock.py"]
    assert volume.with_changes({"store/stock.py": make_entry_line("stock.py")}).text == text.replace(
        stock, make_entry_line("stock.py")
    )
    assert volume.with_changes({"store/a.py": make_entry_line("a.py")}).text == text.replace(
        stock, f"{stock}\n{make_entry_line('a.py')}"
    )
    for directory, next_text in (("new", "\n===/<repository>/store/"), ("zoo", "\n# the end")):
        section = f"\n===/<repository>/{directory}/===\n{make_entry_line('a.py')}\n"
        edited = volume.with_changes({f"{directory}/a.py": make_entry_line("a.py")})
        assert edited.text == text.replace(next_text, section + next_text)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", VOLUMES)
def test_merge_layout_preserves_entries_and_comments_and_is_idempotent(name, encoding):
    volume = Volume.parse(ENCODINGS[encoding](read_sample(name)), "/clone")
    text = volume.with_merge_layout(["later"]).text
    reformatted = Volume.parse(text, "/elsewhere")
    assert reformatted.has_merge_layout
    assert reformatted.lines == volume.lines
    assert set(volume.text.split()) <= set(text.split())
    assert reformatted.with_merge_layout(["later"]).text == text


def test_new_directory_uses_truncated_root():
    edited = Volume.parse(read_sample("roots/spaced.code.txt"), "/clone").with_changes(
        {"web/a.py": make_entry_line("a.py")}
    )
    assert "\n===/srv/old/web/===\n" in edited.text


def test_empty_sections_are_removed_except_root():
    volume = Volume.parse(read_sample("roots/spaced.code.txt"), "/clone")
    assert volume.with_changes(dict.fromkeys(volume.lines)).text.split() == [
        *MARKER.split(),
        "===/srv/old",
        "garden/shop/===",
    ]


def test_removing_section_preserves_paths_without_root_section():
    text = (
        f"{MARKER}\n===/w/shop/a/===\n{make_entry_line('x.py')}\n"
        f"===/w/shop/b/===\n{make_entry_line('y.py')}\n"
    )
    edited = Volume.parse(text, "/clone").with_changes({"a/x.py": None})
    assert list(Volume.parse(edited.text, "/clone").lines) == ["b/y.py"]


def test_legacy_name_with_directory_is_replaced_in_place():
    volume = Volume.parse(
        f"{MARKER}\n===/w/===\n{make_entry_line('x.py').replace('x.py', 'a/x.py')}\n", "/clone"
    )
    assert volume.with_changes({"a/x.py": make_entry_line("x.py", "New")}).lines == {
        "a/x.py": "a/" + make_entry_line("x.py", "New")
    }


segments = st.text("ab =(（)[]:#.é\\\u2028", min_size=1, max_size=4).filter(
    lambda name: name.strip(".") != ""
)
paths = st.lists(segments, min_size=1, max_size=3).map("/".join).filter(is_storable_path)
changes = st.dictionaries(
    paths, st.none() | st.text("xy é", min_size=1, max_size=5).filter(str.strip), max_size=4
)


@given(
    st.sampled_from([*VOLUMES, None]),
    st.sampled_from(list(ENCODINGS)),
    st.lists(changes, max_size=3),
    st.booleans(),
)
def test_any_edits_read_back_in_another_clone(name, saved, rounds, has_merge_layout):
    text = ENCODINGS[saved](read_sample(name) if name else f"{MARKER}\n")
    expected = dict(Volume.parse(text, "/clone").lines)
    if has_merge_layout:
        text = Volume.parse(text, "/clone").with_merge_layout().text
    for round_ in rounds:
        lines = {path: function and make_entry_line(path, function) for path, function in round_.items()}
        lines |= dict.fromkeys(list(expected)[-1:])
        text = Volume.parse(text, "/clone").with_changes(lines).text
        expected = {path: entry for path, entry in (expected | lines).items() if entry}
        assert Volume.parse(text, "/elsewhere").lines == expected
    if saved in ("crlf", "all of them") and name:
        assert text.count("\n") == text.count("\r\n") == text.count("\r")


@given(st.lists(st.sampled_from(["===", "/a", "/", "\n", "\r", "x[T]:", " ", "#", "\u2028", "\ufeff"])))
def test_any_text_round_trips(pieces):
    text = f"{MARKER}\n{''.join(pieces)}"
    volume = Volume.parse(text, "/clone")
    assert volume.text == text
    assert all(volume.get_line(key) == entry for key, entry in volume.lines.items())
