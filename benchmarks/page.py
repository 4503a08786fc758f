"""The page's requests beside agentsview's, on generated logs. Run it with loopback as the only network.

Ours return finished HTML; agentsview's return JSON that its page has still to render. Each session and each
query is asked for once, so neither server answers from a cache of answers.
"""

import argparse
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import quote, urlencode, urlsplit

from harness import (
    BACKSTORY,
    GENERATOR,
    build_scratch_environment,
    format_duration,
    measure_seconds,
    print_table,
    run_command,
    use_scratch_home,
)

from backstory import Archive
from backstory.index.authoring.requests import EntryProposal
from backstory.index.authoring.update import update_entries

HttpGet = Callable[..., bytes]

WORDS = """socket buffer thread header encoding directory timeout module iterator exception argument stream
process signal parser string object return file value""".split()  # noqa: SIM905
PHRASES = [
    "socket timeout",
    "thread lock acquire",
    "parse the header value",
    "raise ValueError",
    "file descriptor closed",
    "default encoding",
    "child process exit",
    "keyword arguments",
    "read until end of file",
]
SESSION_PAIR_COUNT = 7  # of a short and a long session, in each measurement


def create_client(url: str, prefix: str) -> HttpGet:
    connection, token = HTTPConnection(urlsplit(url).netloc), url.partition("#token=")[2]
    headers = {"Authorization": f"Bearer {token}"} if token else {}

    def get(path: str = "", /, **query: object) -> bytes:
        try:
            connection.request("GET", f"{prefix}/{quote(path)}?{urlencode(query)}", headers=headers)
            response = connection.getresponse()
        except ConnectionError:  # it was idle for too long
            connection.close()
            connection.request("GET", f"{prefix}/{quote(path)}?{urlencode(query)}", headers=headers)
            response = connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        return body

    return get


@contextmanager
def serve_backstory(repo: Path) -> Iterator[str]:
    try:
        yield json.loads(run_command([*BACKSTORY, "--repo", repo, "ui", "--detach", "--json"]))["url"]
    finally:
        run_command([*BACKSTORY, "--repo", repo, "ui", "--stop"])


@contextmanager
def serve_agentsview(agentsview: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [agentsview, "serve", "--no-browser", "--no-update-check", "--no-sync", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            time.sleep(10)  # it compacts its database after starting
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()


def write_session(home: Path, name: str, messages: int) -> None:
    """Prompts and Markdown answers, no two alike."""
    path = home / ".claude/projects/sized" / f"{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as log:
        for number in range(messages):
            role = ("user", "assistant")[number % 2]
            text = f"Step {number} of {name}" + ": I **changed** `f()`.\n\n- one\n- two" * (number % 2)
            record = {
                "type": role,
                "sessionId": name,
                "cwd": str(home),
                "uuid": f"{name}-{number}",
                "parentUuid": f"{name}-{number - 1}" if number else None,
                "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + number)),
                "message": {"role": role, "content": [{"type": "text", "text": text}]},
            }
            log.write(json.dumps(record) + "\n")


def create_repository(repo: Path, files: int) -> None:
    """Nine files in ten have an entry, and one of those in fifty is stale."""
    rng, proposals = random.Random(1), []
    run_command(["git", "init", "-q", repo])
    for number in range(files):
        name = f"{rng.choice(WORDS)}_{number}.py"
        path, data = f"src/p{number % 20}/m{number % 700}/{name}", b"x = %d\n" % number * rng.randint(5, 500)
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).write_bytes(data)
        entry = f"{name}[DG5M]: F:Handles {' '.join(rng.sample(WORDS, 3))} | R:- | A:- | S:-"
        if number % 10:
            proposals.append(
                EntryProposal(path=path, new_entry=entry, source_sha256=sha256(data).hexdigest())
            )
    run_command(["git", "add", "-A"], cwd=repo)
    run_command(["git", "commit", "-qm", "Start"], cwd=repo)
    run_command([*BACKSTORY, "--repo", repo, "scan"])
    for start in range(0, len(proposals), 200):
        assert update_entries(repo, proposals[start : start + 200], next_batch=False).status == "applied"
    for proposal in proposals[::50]:
        (repo / proposal.path).write_text("changed\n")


def measure_interleaved(inputs: list, *functions: Callable) -> list[float]:
    """Return each function's median time over `inputs`. Calls alternate, so load affects them equally."""
    times = [
        [measure_seconds(lambda function=function, value=value: function(value), 1) for function in functions]
        for value in inputs
    ]
    return [median(column) for column in zip(*times, strict=True)]


def build_comparison_row(
    name: str, inputs: list, own_function: Callable, peer_function: Callable
) -> tuple[str, ...]:
    own_seconds, peer_seconds = measure_interleaved(inputs, own_function, peer_function)
    return (
        name,
        format_duration(own_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / own_seconds:.1f}×",
    )


def compare_requests(own_get: HttpGet, peer_get: HttpGet, needles: list[str]) -> Iterator[tuple[str, ...]]:
    def make_peer_opener(limit: int) -> Callable:
        def open_peer_session(session) -> None:
            path = f"sessions/{'codex:' * (session.agent == 'codex')}{session.session_id}"
            peer_get(path), peer_get(f"{path}/children"), peer_get(f"{path}/messages", limit=limit)

        return open_peer_session

    def open_own_session(session) -> None:
        own_get("session", id=session.session_id)

    searches = (lambda words: own_get(q=words), lambda words: peer_get("search", q=words, limit=10))
    sessions = Archive(sync=False).sessions(limit=201)
    (
        build_comparison_row("warming up", ["warm", "cold"], *searches),
        build_comparison_row("", sessions[:1], open_own_session, make_peer_opener(1)),
    )
    yield build_comparison_row("Search, a rare word", needles, *searches)
    yield build_comparison_row("Search, a common word", WORDS, *searches)
    yield build_comparison_row("Search, several words", PHRASES, *searches)
    yield build_comparison_row(
        "List 25 sessions",
        [25] * 30,
        lambda limit: own_get(limit=limit),
        lambda limit: peer_get("sessions", limit=limit),
    )
    yield build_comparison_row(
        "Open a session, as each page asks for it", sessions[1::2], open_own_session, make_peer_opener(1000)
    )
    # One of its messages holds a call and its result, which are two of ours.
    yield build_comparison_row(
        "Open a session, the same first stretch", sessions[2::2], open_own_session, make_peer_opener(25)
    )


def compare_browser_loads(own_url: str, peer_url: str) -> Iterator[tuple[str, ...]]:
    """Time from navigation until an answer is visible and the page has been left again."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def load_page(url: str) -> None:
            tab.goto(url, wait_until="commit")
            deadline = time.monotonic() + 60
            while not tab.evaluate("document.body?.innerText.includes('I changed f()')"):
                assert time.monotonic() < deadline, "no answer appeared"
                time.sleep(0.005)
            tab.goto("about:blank")

        for size, messages in (("short", "100"), ("long", "10,000")):
            yield build_comparison_row(
                f"In Chromium, load a session of {messages} messages",
                [f"{size}{number}" for number in range(SESSION_PAIR_COUNT, 2 * SESSION_PAIR_COUNT)],
                lambda name: load_page(own_url.replace("/#", f"/session?id={name}#")),
                lambda name: load_page(f"{peer_url}sessions/{name}"),
            )


def compare_session_lengths(own_get: HttpGet) -> Iterator[tuple[str, ...]]:
    for position, fraction in (("at its start", 0), ("at its middle", 0.5)):
        short, long = measure_interleaved(
            list(range(SESSION_PAIR_COUNT)),
            lambda pair_index, fraction=fraction: own_get(
                "session", id=f"short{pair_index}", at=int(100 * fraction)
            ),
            lambda pair_index, fraction=fraction: own_get(
                "session", id=f"long{pair_index}", at=int(10_000 * fraction)
            ),
        )
        yield (
            f"Open a session {position}",
            format_duration(short),
            format_duration(long),
            f"{long / short:.2f}",
        )


def measure_other_views(own_get: HttpGet) -> Iterator[tuple[str, ...]]:
    views = [
        ("refresh", {}),
        ("", {"q": "sock"}),
        ("activity", {}),
        ("brief", {}),
        ("coverage", {}),
        ("entries", {}),
        ("entries", {"q": "socket"}),
        ("entries", {"state": "stale"}),
        ("tokens", {}),
        ("why", {"path": "src/p1"}),
    ]
    for path, query in views:
        times = (
            measure_seconds(lambda path=path, query=query: own_get(path, **query), repeat)
            for repeat in (1, 5)
        )
        yield f"`/{path}{'?' * bool(query)}{urlencode(query)}`", *map(format_duration, times)


def prepare_home(home: Path, options: argparse.Namespace) -> None:
    run_command([sys.executable, GENERATOR, home, "--mb", options.mb])
    for number in range(2 * SESSION_PAIR_COUNT):
        write_session(home, f"short{number}", 100)
        write_session(home, f"long{number}", 10_000)
    create_repository(home / "large", options.files)
    run_command([options.agentsview, "sync"], env=build_scratch_environment(home, AGENTSVIEW_NO_DAEMON="1"))
    (home / "prepared").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agentsview", type=Path, help="its binary, not its Python launcher")
    parser.add_argument("--mb", type=int, default=1000, help="of logs")
    parser.add_argument("--files", type=int, default=14_000, help="in the repository")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the data here, for later runs too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = (options.keep or Path(scratch)).absolute() / "page-benchmark"
        use_scratch_home(home)
        if not (home / "prepared").exists():
            shutil.rmtree(home, ignore_errors=True)
            prepare_home(home, options)
        run_command([*BACKSTORY, "sync"])
        needles = [needle["word"] for needle in json.loads((home / "truth.json").read_text())["needles"][:20]]
        with serve_backstory(home / "large") as own_url:
            own_get = create_client(own_url, "/api")
            with serve_agentsview(options.agentsview) as peer_url:
                rows = list(compare_requests(own_get, create_client(peer_url, "/api/v1"), needles))
                rows += compare_browser_loads(own_url, peer_url) if shutil.which("chromium") else []
            print_table(["Request", "Backstory", "agentsview", "Faster by"], rows)
            print_table(
                ["Request", "100 messages", "10,000 messages", "Ratio"], compare_session_lengths(own_get)
            )
            print_table(["Request", "First", "Later"], measure_other_views(own_get))


if __name__ == "__main__":
    main()
