import pytest

from tests.support import run_cli, write_files

CONFIG = ".aictx/repo_map/config.json"


def test_locate_and_map_query_print_paths_and_symbols(repo):
    write_files(repo, {"cart.py": "\ndef round_refund(): pass\n", "mail.py": "refund"})
    assert run_cli("locate", "round", "refund").stdout == "cart.py\n    round_refund:2\nmail.py\n"
    [item] = run_cli("map", "query", "round refund", "--limit", 1, "--json").json["items"]
    assert item.pop("score") > 0
    assert item == {
        "path": "cart.py",
        "symbols": [{"name": "round_refund", "kind": "function", "line": 2}],
        "entry": None,
        "stale": False,
    }


def test_locate_reports_no_match_on_stderr(repo):
    run = run_cli("locate", "zeppelin")
    assert (run.stdout, run.stderr) == ("", "No file matches.\n")
    assert run_cli("locate", "zeppelin", "--json").json == {"items": []}


def test_locate_rejects_invalid_input(repo, home):
    assert "empty" in run_cli("locate", " ", exit_code=2).stderr
    assert "--limit" in run_cli("locate", "cart", "--limit", 0, exit_code=2).stderr
    assert "not a project" in run_cli("locate", "cart", "--repo", home, exit_code=2).stderr


def test_map_status_does_not_build_and_refresh_does(repo):
    write_files(repo, {"cart.py": "def total(): pass\n"})
    for _ in range(2):
        assert run_cli("map", "status").stdout.startswith("There is no map yet.\n")
    assert run_cli("map", "refresh").stdout == "Read 1 file. The map holds 1 file and 1 symbol.\n"
    status = run_cli("map", "--json").json
    assert (status["index_available"], status["files_indexed"], status["symbols_indexed"]) == (True, 1, 1)


def test_config_limits_bytes_read_but_cannot_disable_map(repo):
    write_files(repo, {"long.py": "apple\n" + "pass\n" * 400 + "melon\n"})
    assert run_cli("locate", "melon").stdout == "long.py\n"
    write_files(repo, {CONFIG: '\ufeff{"version": 1,\r\n"enabled": false, "max_parse_file_bytes": 1000}'})
    assert (run_cli("locate", "melon").stdout, run_cli("locate", "apple").stdout) == ("", "long.py\n")


@pytest.mark.parametrize(
    "text", ["<<<<<<< ours", "[]", '{"max_parse_file_bytes": 0}', '{"max_parse_file_bytes": 9999999999}']
)
def test_invalid_config_is_reported_and_unchanged(repo, text):
    write_files(repo, {"a.py": "apple", CONFIG: text})
    assert run_cli("locate", "apple").stdout == "a.py\n"
    assert f"{CONFIG} was not used" in run_cli("map", "status").stdout
    assert (repo / CONFIG).read_text() == text
