import tomllib

from hypothesis import given
from hypothesis import strategies as st

from backstory.setup.config_files import toml_config

TOP_LEVEL_LINES = [
    "",
    "# note\n",
    'model = "é"  # why\n',
    "\n",
    'notify = [\n  "a",\n]\n',
    'text = """\n[x]\n"""\n',
]
TABLES = [
    '[mcp_servers.db]\ncommand = "db"\n',
    '[mcp_servers.backstory-two]\ncommand = "x"\n',
    "# about tui\n[tui]\n",
    '\n\n[projects."/a b"]\nx = 1\n',
    "[[hooks.Stop]]\nx = [\n[1],\n]\n",
    "# the end\n",
]


@given(
    st.lists(st.sampled_from(TOP_LEVEL_LINES), unique=True),
    st.lists(st.sampled_from(TABLES), unique=True),
    st.integers(0, 6),
)
def test_add_then_remove_restores_text(top: list[str], tables: list[str], cut: int) -> None:
    before, added_later = "".join(top + tables[:cut]), "".join(tables[cut:])

    text = toml_config.put_server(before, {"command": "old"}, {"env_vars": ["A"]}) + added_later
    text = toml_config.put_setting(
        toml_config.put_server(text, {"command": "new"}, {}), "compact_prompt", 'a "b"'
    )

    assert tomllib.loads(text)["mcp_servers"]["backstory"] == {"command": "new", "env_vars": ["A"]}
    assert tomllib.loads(text)["compact_prompt"] == 'a "b"'
    removed = toml_config.remove_settings(toml_config.remove_server(text, "backstory"), "compact_prompt")
    assert removed == before + added_later
