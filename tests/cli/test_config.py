import pytest

from tests.setup.configs import needs_posix
from tests.support import run_cli, write_files


@pytest.mark.parametrize(
    "original", ["# only a comment\n", "\ufeff# mine\r\n[archive]  # why\r\nexclude = []\r\n"]
)
def test_config_set_preserves_comments_and_line_endings(home, original):
    write_files(home, {".aicx/backstory.toml": original})

    run_cli("config", "set", "--user", "index.secret_files", '["a"]')

    edited = (home / ".aicx/backstory.toml").read_bytes().decode()
    assert edited.startswith(original)
    assert edited.count("\r\n") == (edited.count("\n") if "\r" in original else 0)
    assert run_cli("config", "get", "--user", "index.secret_files", "--json").json["value"] == ["a"]


def test_config_set_accepts_carriage_return_line_endings(home):
    write_files(home, {".aicx/backstory.toml": "[hooks]\rprompt = false\r"})

    run_cli("config", "set", "--user", "index.secret_files", '["a"]')

    assert run_cli("config", "get", "--user", "hooks.prompt", "--json").json["value"] is False
    assert run_cli("config", "get", "--user", "index.secret_files", "--json").json["value"] == ["a"]


@needs_posix
def test_config_set_writes_through_symlink(home):
    write_files(home, {"dotfiles/backstory.toml": "# mine\n"})
    (home / ".aicx").mkdir()
    (home / ".aicx/backstory.toml").symlink_to(home / "dotfiles/backstory.toml")

    run_cli("config", "set", "--user", "index.secret_files", "[]")

    assert (home / ".aicx/backstory.toml").is_symlink()
    assert "secret_files" in (home / "dotfiles/backstory.toml").read_text()


def test_config_set_rejects_section_that_is_not_a_table(home):
    write_files(home, {".aicx/backstory.toml": "index = 1\n"})

    result = run_cli("config", "set", "--user", "index.secret_files", "[]", exit_code=2)

    assert "expected a table" in result.stderr


@pytest.mark.parametrize(
    ("text", "name"), [('exclude = ["a/b"]\n', "exclude"), ('[archives]\nexclude = ["a/b"]\n', "archives")]
)
def test_misplaced_setting_is_an_error(home, text, name):
    write_files(home, {".aicx/backstory.toml": text})

    assert f"`{name}` at the top level" in run_cli("sync", exit_code=2).stderr


def test_config_set_rejects_unknown_table():
    assert "archive," in run_cli("config", "set", "--user", "archives.exclude", "[]", exit_code=2).stderr
