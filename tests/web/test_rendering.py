"""Markdown, transcript pages and the treemap, on generated input."""

from html.parser import HTMLParser
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.archive.model.messages import Message
from backstory.archive.model.results import Transcript
from backstory.index.retrieval.status import FileState
from backstory.web.markdown import render_markdown
from backstory.web.steps import MAX_RESULT_DISTANCE, build_steps
from backstory.web.treemap import HEIGHT, WIDTH, layout_treemap

_FRAGMENTS = [
    *(
        "<script>",
        "<img src=x onerror=y>",
        "![a](",
        "[a](",
        "[a]: ",
        "http://x.test/",
        "javascript:x",
        "/api/",
    ),
    *(
        ")",
        '"',
        "<",
        ">",
        "`",
        "```python\n",
        '```"><b>\n',
        "\n",
        "\n\n",
        "|a|\n|-:|\n",
        "**",
        "- ",
        " ",
        "&lt;",
    ),
]
_ALLOWED_TAGS = {
    "p",
    "br",
    "hr",
    "a",
    "span",
    "em",
    "strong",
    "code",
    "pre",
    "ul",
    "li",
    "blockquote",
    "h1",
    "h2",
}
_ALLOWED_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


class _ElementValidator(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.text = ""
        self.feed(str(markup))

    def handle_starttag(self, tag, attrs):
        assert tag in _ALLOWED_TAGS
        assert dict(attrs).keys() <= {"class", "title", "href", "target", "rel"}
        assert dict(attrs).get("href", "http://").startswith("http://")

    def handle_data(self, data):
        self.text += data


@given(st.lists(st.lists(st.sampled_from(_FRAGMENTS), max_size=12).map("".join), min_size=10))
def test_markdown_emits_only_allowed_elements(texts):
    for text in texts:
        _ElementValidator(render_markdown(text))
        assert "<script> last" in _ElementValidator(render_markdown(f"{text}\n\n<script> last")).text


@pytest.mark.parametrize(
    ("text", "element"),
    [
        ("a _b_", "<em>"),
        ("a\n1. b", "<ol>"),
        ("a\n===", "<h1>"),
        ("<https://x.test>", "href="),
        ("```ts\nconst a = 1\n```", 'class="t-k'),
        ("snake_case stays", 'class="plain"'),
    ],
)
def test_markdown_parses_each_syntax(text, element):
    assert element in render_markdown(text)


@given(
    st.lists(
        st.tuples(st.sampled_from(["user", "command", "output"]), st.sampled_from("abcdefgh")), min_size=40
    ),
    st.integers(1, 30),
)
def test_pages_show_each_message_once_for_any_page_size(script, size):
    messages = [Message(role, str(index), "", call=call) for index, (role, call) in enumerate(script)]
    shown = []
    for start in range(0, len(messages), size):
        first = max(0, start - MAX_RESULT_DISTANCE)
        transcript = Transcript(None, messages[first : start + size + MAX_RESULT_DISTANCE], first)
        for step in build_steps(transcript, start, start + size, -1):
            shown += {int(message.text) for message in [step.message, *step.results]}
    assert sorted(shown) == list(range(len(messages)))


_PATHS = st.lists(st.sampled_from(["a", "ab", "c"]), max_size=5).map("/".join)


@given(st.lists(st.tuples(_PATHS, st.integers(0, 10**9)), max_size=60))
def test_treemap_covers_each_file_once_without_overlap(drawn):
    files = [
        FileState(f"{path}/{n}.py".lstrip("/"), "current", file_size, 1)
        for n, (path, file_size) in enumerate(drawn)
    ]
    leaves = [tile for tile in layout_treemap(files) if tile.kind != "frame"]
    assert sum(tile.states.total() for tile in leaves) == len(files)
    edges = [(x + 0.01, y + 0.01, x + w - 0.01, y + h - 0.01) for x, y, w, h in (tile.box for tile in leaves)]
    assert all(
        left > 0 and top > 0 and right < WIDTH and bottom < HEIGHT for left, top, right, bottom in edges
    )
    assert all(a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1] for a, b in combinations(edges, 2))


def test_treemap_groups_large_directory_with_state_counts():
    files = [FileState(f"src/{n}.py", "stale" if n < 40 else "current", 500, 1) for n in range(14_000)]
    assert [tile.states for tile in layout_treemap(files, "src/")] == [{"stale": 40, "current": 13_960}]
