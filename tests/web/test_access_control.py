"""Access control, tested over plain HTTP."""

import pytest

from backstory.web.app import VIEWS
from backstory.web.process import ServerStartResult


@pytest.mark.parametrize("token", ["", "wrong", "é"])
def test_api_rejects_missing_or_invalid_token(shop, token):
    for path in [*VIEWS, "/refresh", "/token"]:
        assert shop.request(f"/api{path}", token=token).status == 401


def test_token_is_accepted_only_in_authorization_header(shop):
    assert shop.request(f"/api/?token={shop.token}", token="", Cookie=f"token={shop.token}").status == 401


def test_every_url_returns_same_empty_shell(shop):
    shells = {shop.request(f"{path}?q=discount", token="").text for path in VIEWS}
    assert len(shells) == 1
    assert not any(word in next(iter(shells)) for word in (shop.token, "shop", "discount"))


@pytest.mark.parametrize("host", ["example.test", "127.0.0.1.example.test", "localhost@example.test", ""])
def test_non_loopback_host_is_rejected_with_valid_token(shop, host):
    assert [shop.request(path, Host=host).status for path in ("/", "/api/")] == [403, 403]


def test_loopback_host_is_accepted_on_any_port(shop):
    assert shop.request("/api/", Host="localhost:8000", Origin="http://localhost:8000").status == 200


@pytest.mark.parametrize("origin", ["http://example.test", "http://127.0.0.1:1", "null", ""])
def test_other_origin_is_rejected_with_valid_token(shop, origin):
    assert shop.request("/api/", Origin=origin).status == 403


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_write_methods_are_rejected(shop, method):
    reply = shop.request("/api/", method)
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, HEAD")


def test_head_returns_no_body(shop):
    reply = shop.request("/api/", "HEAD")
    assert (reply.status, reply.text) == (200, "")


@pytest.mark.parametrize("path", ["/", "/api/", "/static/main.js", "/nowhere", "/api/session?id=none"])
@pytest.mark.parametrize("token", ["", None])
def test_every_response_has_policy_and_no_cookie_or_cors_header(shop, path, token):
    headers = shop.request(path, token=token).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    assert not [name for name in headers if name.lower().startswith(("access-control", "set-cookie"))]


def test_launch_ticket_is_single_use_and_only_for_token(shop):
    url = ServerStartResult(shop.url, 0, True, False).create_launch_url()
    ticket = url.partition("#ticket=")[2]
    assert shop.token not in url
    assert shop.request("/api/", token=ticket).status == 401
    assert shop.request("/api/token", token=ticket).text == shop.token
    assert shop.request("/api/token", token=ticket).status == 401


def test_paths_outside_assets_and_repositories_are_rejected(shop):
    assert shop.request("/static/../guard.py").status == 404
    assert "is not a path inside" in shop.get_view("/why", 400, path="../.gitconfig")
    assert "does not serve" in shop.get_view("/brief", 400, repo="..")
