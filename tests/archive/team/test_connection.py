import shlex
import ssl
import subprocess
import sys
from base64 import b64encode

import pytest

from backstory import Archive
from backstory.core.config import set_user_setting
from tests.archive.team.relay import run_relay
from tests.archive.team.servers import find_free_ports
from tests.archive.team.support import share_and_push
from tests.histories import ClaudeLog, find_files_containing
from tests.support import make_fake_token, run_cli

slow = pytest.mark.slow


@pytest.fixture
def closed_port(home):
    url = f"http://127.0.0.1:{find_free_ports(1)[0]}"
    set_user_setting("team", "urls", [url])
    set_user_setting("team", "machine", "ada")
    return url


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("a connection was attempted"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["http://search.invalid:9200"], "plain HTTP is for loopback only"),
        (["http://localhost.invalid"], "plain HTTP is for loopback only"),
        (["http://127.0.0.1:1", "http://search.invalid"], "plain HTTP is for loopback only"),
        (["https://ada:hunter2@search.invalid"], "may hold no user, password"),
        (["search.invalid:9200"], "is not a cluster's URL"),
        (["https://search.invalid:port"], "is not a cluster's URL"),
        (["https://search.invalid", "--index", "*"], "cannot name an index"),
        (["https://search.invalid", "--machine", "a/b"], "cannot name a machine"),
        (
            ["https://search.invalid", "--credential-command", f"echo {make_fake_token()}"],
            "contains a secret",
        ),
    ],
    ids=range(9),
)
def test_connect_rejects_unsafe_settings_before_any_request(client, no_network, home, arguments, cause):
    error = run_cli("team", "connect", *arguments, exit_code=2).stderr
    assert (cause in error, "hunter2" in error) == (True, False)
    assert not (home / ".aicx").exists()


def test_search_validates_manually_edited_settings(client, closed_port, no_network):
    set_user_setting("team", "urls", ["http://search.invalid"])
    assert "not encrypted" in run_cli("search", "--team", "x", exit_code=2).stderr


def test_repository_config_cannot_set_cluster(client, no_network, home, repo):
    (repo / ".aicx").mkdir()
    for directory in (repo, repo / ".aicx"):
        (directory / "backstory.toml").write_text(
            '[team]\nurls = ["https://search.invalid"]\nmachine = "x"\n'
        )
    for command in (["search", "--team", "x"], ["steer", "--team"], ["read", "team:a/b"], ["team", "push"]):
        assert "backstory team connect" in run_cli(*command, exit_code=2).stderr
    assert run_cli("team", "status", "--json").json["connected"] is False


def test_unreachable_cluster_error_names_url(client, closed_port):
    for command in (["search", "--team", "x"], ["team", "push"], ["team", "disconnect", "--delete"]):
        assert f"{closed_port} cannot be reached (" in run_cli(*command, exit_code=2).stderr
    assert "cannot be reached" in run_cli("team", "status", exit_code=1).stdout
    assert "stays there" in run_cli("team", "disconnect").stdout


def test_local_commands_do_not_import_team_modules(closed_port, home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    script = """if True:
        import sys
        from backstory.cli.main import main
        for command in (["sync"], ["search", "hello"], ["steer"], ["resume"], ["hook", "claude", "stop"]):
            assert main(command) == 0, command
        assert not [name for name in sys.modules if "opensearch" in name or ".team" in name]"""
    subprocess.run([sys.executable, "-c", script], check=True, input=b"{}")


def test_forget_succeeds_without_team_extra(closed_port, home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    script = "import sys; sys.modules['opensearchpy'] = None; from backstory.__main__ import run"
    script += "; exit(run())"
    for command, code in ((["team", "push"], 2), (["forget", "--session", "s1", "--yes"], 0)):
        process = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
        assert (process.returncode, "needs the package opensearchpy" in process.stdout + process.stderr) == (
            code,
            True,
        )
    assert Archive().search("hello") == []


@slow
def test_client_fails_over_from_unreachable_node(team, home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    team.set_urls(*(f"http://127.0.0.1:{port}" for port in find_free_ports(2)), team.node.url)
    share_and_push()
    assert all(Archive(team=True).search("hello") for _ in range(4))


@slow
def test_client_verifies_tls(node, home):
    key, certificate = home / "key.pem", home / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with run_relay(node, tls) as relay:
        other_name = relay.url.replace("127.0.0.1", "localhost")
        assert "No verified TLS" in run_cli("team", "connect", relay.url, exit_code=2).stderr
        assert (
            "No verified TLS"
            in run_cli("team", "connect", other_name, "--ca-file", certificate, exit_code=2).stderr
        )
        assert (
            "missing.pem"
            in run_cli("team", "connect", relay.url, "--ca-file", "missing.pem", exit_code=2).stderr
        )
        assert not relay.requests
        run_cli("team", "connect", relay.url, "--ca-file", "certificate.pem")
        assert run_cli("team", "status", "--json").json["health"] == "green"
    node.request("DELETE", "/backstory")


@slow
def test_client_reads_credentials_from_environment_or_command(relay, home, tmp_path, monkeypatch):
    password = f"ada:pä:{make_fake_token()}"
    accepted = (f"Basic {b64encode(password.encode()).decode()}", f"Bearer {make_fake_token(1)}")
    relay.faults[""] = lambda request: (
        request.forward() if request.headers.get("authorization") in accepted else (401, {})
    )
    assert "BACKSTORY_TEAM_AUTH" in run_cli("steer", "--team", exit_code=2).stderr

    (tmp_path / "vault").write_text(f"\ufeff{accepted[1]}\r\n", encoding="utf-8")
    reader = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"
    command = shlex.join([sys.executable, "-c", reader, str(tmp_path / "vault")])
    run_cli("team", "connect", relay.url, "--credential-command", command)
    run_cli("steer", "--team")
    (tmp_path / "vault").unlink()
    assert "exited with status 1" in run_cli("steer", "--team", exit_code=2).stderr

    monkeypatch.setenv("BACKSTORY_TEAM_AUTH", password)
    assert make_fake_token() not in run_cli("team", "status", "--json").stdout
    assert (
        find_files_containing(home, make_fake_token())
        == find_files_containing(home, make_fake_token(1))
        == []
    )


@slow
def test_connect_rejects_second_cluster(team):
    assert (
        "team disconnect` first"
        in run_cli("team", "connect", team.node.url, "--index", "other", exit_code=2).stderr
    )


@slow
@pytest.mark.parametrize(
    ("meta", "cause"), [({}, "not Backstory's"), ({"backstory_format": 3}, "newer Backstory")]
)
def test_commands_do_not_modify_unknown_index(team, home, repo, meta, cause):
    ClaudeLog(home, repo).add_turn("hello")
    run_cli("team", "share", "--yes")
    set_user_setting("team", "index", "strange")
    assert "has no index strange" in run_cli("team", "push", exit_code=2).stderr
    team.node.request("PUT", "/strange", {"mappings": {"_meta": meta}})
    for command in (["team", "connect", team.node.url], ["team", "push"], ["steer", "--team"]):
        assert cause in run_cli(*command, exit_code=2).stderr
    assert (
        team.node.request("GET", "/strange/_stats/indexing")["_all"]["total"]["indexing"]["index_total"] == 0
    )


@slow
@pytest.mark.parametrize("response", [{}, [], {"status": "ok"}, {"backstory": {"mappings": 1}}])
def test_connect_rejects_non_opensearch_server(relay, response):
    relay.faults[""] = lambda _: (200, response)
    assert "does not answer as OpenSearch" in run_cli("team", "connect", relay.url, exit_code=2).stderr
