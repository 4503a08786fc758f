import pytest
import yaml

from backstory.setup.config_files.yaml_config import (
    LIST_KEY,
    MAPPING_KEY,
    get_server,
    put_server,
    remove_server,
)

FIELDS, DEFAULTS = {"command": "C:/my tools/back: #story", "args": ["mcp"]}, {"name": "backstory"}


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (MAPPING_KEY, ""),
        (MAPPING_KEY, "# only a comment\n"),
        (MAPPING_KEY, "a: 1\nextensions:\n  # first\n  db:\n    cmd: x  # why\n\n# last\nb: 2\n"),
        (MAPPING_KEY, "extensions: {}\n"),
        (LIST_KEY, "mcpServers:\n- name: db\n  args: [a]\n"),
        (LIST_KEY, "mcpServers:\n    - uses: acme/db\nname: x\n"),
        (LIST_KEY, 'mcpServers: [{"name": "db"}]\n'),
    ],
)
def test_put_and_remove_server_preserve_other_text(key, text):
    changed = put_server(text, key, FIELDS, DEFAULTS)
    servers = yaml.safe_load(changed)[key]
    assert (servers["backstory"] if key == MAPPING_KEY else servers[0]) == DEFAULTS | FIELDS
    assert put_server(changed, key, FIELDS, DEFAULTS) == changed
    assert remove_server(changed) == text


@pytest.mark.parametrize(
    "text", ['{"name": "x"}', "mcpServers: # none yet\nname: x", "mcpServers: null\nname: x", "name: x"]
)
def test_put_server_handles_missing_or_empty_list(text):
    assert yaml.safe_load(put_server(text, LIST_KEY, FIELDS, DEFAULTS)) == {
        "name": "x",
        LIST_KEY: [DEFAULTS | FIELDS],
    }


def test_put_server_keeps_user_fields_after_host_rewrites_file():
    text = "extensions:\n  backstory:\n    enabled: false\n    args:\n    - old\n  # next\n  db: {}\n"
    assert get_server(put_server(text, MAPPING_KEY, FIELDS, {"enabled": True})) == {"enabled": False} | FIELDS
    assert remove_server(text) == "extensions:\n  # next\n  db: {}\n"


@pytest.mark.parametrize("text", ["a: [", "- a", "extensions: [a]"])
def test_put_server_rejects_invalid_document(text):
    with pytest.raises(ValueError, match=r"expected|not a mapping"):
        put_server(text, MAPPING_KEY, FIELDS, DEFAULTS)
