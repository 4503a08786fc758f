"""Semantic search against a loopback endpoint, and with the real model."""

import json
import os
import shutil
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from backstory import Archive, BackstoryError
from backstory.embedding import EndpointEmbedder, LocalEmbedder
from tests.histories import ClaudeLog, search_session_ids, write_long_session
from tests.support import make_fake_token, run_cli

TOOLS = Path(os.environ.get("BACKSTORY_TOOLS") or Path.home() / ".cache/backstory-tools")
SYNONYMS = {"automobile": "car", "kitten": "cat"}


class EmbeddingHandler(BaseHTTPRequestHandler):
    """Embeds a text as the bag of its words, and knows two synonyms."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        should_fail = len(self.server.seen) >= self.server.fails_after
        if self.server.busy_count:
            self.server.busy_count -= 1
            self.send_response(429)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(b'{"error": {"message": "quota exceeded"}}')
            return
        self.server.seen += [] if should_fail else texts
        data = [{"index": index, "embedding": self.build_vector(text)} for index, text in enumerate(texts)]
        del data[0]["index"]  # As Gemini does
        self.send_response(
            500 if should_fail else 200 if self.headers["Authorization"] == "Bearer sesame" else 401
        )
        self.end_headers()
        self.wfile.write(json.dumps({"data": data[::-1]}).encode())

    def build_vector(self, text):
        slots = [zlib.crc32(SYNONYMS.get(word, word).encode()) % 256 for word in text.lower().split()]
        return [slots.count(slot) for slot in range(256)]

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(home, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), EmbeddingHandler)
    server.seen, server.fails_after = [], sys.maxsize
    server.busy_count = 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("EMBED_KEY", "sesame")
    (home / ".aicx").mkdir()
    url = f"http://127.0.0.1:{server.server_port}/v1/embeddings"
    (home / ".aicx/backstory.toml").write_text(
        f"[semantic]\nmodel = 'bag'\nendpoint = '{url}'\napi_key_env = 'EMBED_KEY'\n"
    )
    yield server
    server.shutdown()
    server.server_close()


def test_search_fuses_vector_matches_and_reports_method(home, repo, endpoint):
    ClaudeLog(home, repo, "car").add_turn("car repair")
    ClaudeLog(home, home, "cat", "2025-01-01").add_turn("cat food")
    assert run_cli("search", "automobile", "--json").json["method"] == "lexical"
    assert "backstory embed" in run_cli("search", "automobile", "--semantic", exit_code=2).stderr

    run_cli("embed")
    ClaudeLog(home, repo, "later").add_turn("automobile")
    ClaudeLog(home, repo, "unrelated").add_turn("weather")
    results = run_cli("search", "automobile", "--json").json

    assert {item["session_id"] for item in results["items"]} == {"car", "later"}
    assert (results["method"], results["embedded"]) == ("hybrid", 1.0)  # The search embedded the new sessions
    assert search_session_ids("automobile") == search_session_ids('"automobile"', semantic=True) == ["later"]
    assert search_session_ids("kitten", semantic=True) == ["cat"]
    assert (
        search_session_ids("kitten", semantic=True, project="acme/shop")
        == search_session_ids("kitten", semantic=True, since="2026-01-01")
        == []
    )


def test_embed_skips_unchanged_text_after_rebuild(home, repo, endpoint):
    log = write_long_session(home, repo)
    first = Archive().embed()
    log.add_turn("kitten")
    Archive().rebuild()

    second = Archive().embed()

    assert (second.chunks, second.vectors - first.vectors == 2, second.embedded <= 2) == (1, True, True)
    assert Archive().embed().embedded == 0
    assert search_session_ids("cat", semantic=True) == ["long"]


@pytest.mark.slow
def test_embed_resumes_after_interruption(home, repo, endpoint):
    write_long_session(home, repo, turns=200)
    endpoint.fails_after = 200
    assert "status 500" in run_cli("embed", exit_code=2).stderr
    with (home / ".aicx/steer_db/backstory/vectors").open("ab") as vectors:
        vectors.write(b"half a row")
    endpoint.fails_after = sys.maxsize

    resumed = Archive().embed()
    shutil.rmtree(home / ".aicx/steer_db")
    full_run = Archive().embed()

    assert resumed.vectors == full_run.vectors
    assert 0 < resumed.embedded < full_run.embedded


def test_search_returns_lexical_results_when_endpoint_fails(home, repo, endpoint):
    ClaudeLog(home, repo).add_turn("car")
    run_cli("embed")
    endpoint.fails_after = 0

    run = run_cli("search", "car", "--json")

    assert (run.json["method"], len(run.json["items"])) == ("lexical", 1)
    assert "Only words were matched" in run.stderr


def test_embed_omits_ignored_secret_and_forgotten_text(home, repo, endpoint):
    ClaudeLog(home, repo, "hidden").add_turn("classified")
    ClaudeLog(home, repo, "car").add_turn(f"car {make_fake_token()}")
    ClaudeLog(home, repo, "cat").add_turn("cat")
    (home / ".aicx/.aicxignore").write_text("*_hidden-*\n")
    assert Archive().embed().vectors == 4
    search_session_ids(make_fake_token(), semantic=True)
    assert not [text for text in endpoint.seen if "classified" in text or make_fake_token() in text]

    vectors = home / ".aicx/steer_db/backstory/vectors"
    size = vectors.stat().st_size
    run_cli("forget", "--session", "cat", "--yes")
    (home / ".aicx/.aicxignore").write_text("*_car-*\n")

    assert vectors.stat().st_size < size
    assert search_session_ids("kitten automobile", semantic=True) == []


def test_endpoint_retries_rate_limit_and_reports_server_message(home, repo, endpoint):
    ClaudeLog(home, repo).add_turn("car")
    endpoint.busy_count = 100
    assert "quota exceeded" in run_cli("embed", exit_code=2).stderr
    endpoint.busy_count = 3
    assert Archive().embed().vectors == 2


@pytest.mark.parametrize(
    ("model", "expected_texts"),
    [
        ("nomic-embed-text", {"search_document: car", "search_query: cat"}),
        ("intfloat/e5-small-v2", {"passage: car", "query: cat"}),
    ],
)
def test_model_prefixes_are_sent(home, repo, endpoint, model, expected_texts):
    ClaudeLog(home, repo).add_turn("car")
    Archive().embed(model)
    search_session_ids("cat", semantic=True)
    assert expected_texts < set(endpoint.seen)


def test_sync_updates_vectors_once_enabled(home, repo, endpoint):
    ClaudeLog(home, repo).add_turn("car")
    run_cli("sync")
    assert endpoint.seen == []
    run_cli("embed")
    ClaudeLog(home, repo, "later").add_turn("cat")
    run_cli("sync")
    assert "cat" in endpoint.seen


def test_search_replaces_vectors_of_format_1(home, repo, endpoint):
    ClaudeLog(home, repo).add_turn("car")
    run_cli("embed")
    path = home / ".aicx/steer_db/backstory/vectors"
    path.write_bytes(path.read_bytes().replace(b'"format":2', b'"format":1')[:5000])
    assert search_session_ids("automobile", semantic=None) == ["s1"]


def test_remote_endpoint_uses_https_proxy(endpoint, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{endpoint.server_port}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(BackstoryError, match="Tunnel connection failed: 501"):  # The mock has no CONNECT
        EndpointEmbedder("https://127.0.0.2:1/v1/embeddings", "bag").embed(["car"])


def test_remote_endpoint_requires_tls(home, repo):
    ClaudeLog(home, repo).add_turn("car")
    run_cli("sync")
    (home / ".aicx/backstory.toml").write_text("[semantic]\nmodel = 'x'\nendpoint = 'ftp://127.0.0.1:1/'\n")
    assert "must use https" in run_cli("embed", exit_code=2).stderr


def test_embed_rejects_directory_without_model(home, repo):
    pytest.importorskip("onnxruntime")
    ClaudeLog(home, repo).add_turn("car")
    assert "no tokenizer.json" in run_cli("embed", "--model", repo, exit_code=2).stderr


@pytest.fixture
def model_cache(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(TOOLS / "huggingface/hub"))


@pytest.mark.slow
def test_default_model_matches_paraphrase(home, repo, model_cache):
    ClaudeLog(home, repo, "login").add_turn(
        "Users get signed out every few minutes", "Their session cookie expired early."
    )
    ClaudeLog(home, repo, "money").add_turn(
        "The invoice total is off by a cent", "We rounded each line too soon."
    )
    run_cli("embed")

    assert search_session_ids("authentication timeout") == []
    assert search_session_ids("authentication timeout", semantic=True) == ["login"]


@pytest.mark.slow
def test_cached_model_loads_without_network(model_cache, monkeypatch):
    LocalEmbedder()
    requests = []
    monkeypatch.setattr("huggingface_hub.file_download.get_hf_file_metadata", lambda **k: requests.append(k))

    assert LocalEmbedder().embed(["hello"]).shape == (1, 384)
    assert requests == []
