"""Run the server as a process, with the SDK's client or raw JSON-RPC."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import anyio
import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from backstory.mcp import index_tools
from backstory.setup.config_files.instructions import TEXT
from tests.index.support import answer_batch, create_indexed_repo, get_drift, make_entry_line, replace_in_file
from tests.support import BACKSTORY, commit_all, run_cli, run_git, write_files

INDEX_TOOL_NAMES = "rules header get_entries search overview maintain update_entry remove_entry report"
INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


class JsonRpcClient:
    """Sends newline-delimited JSON-RPC to a server process."""

    def __init__(self, directory: Path, *options: str) -> None:
        self.process = subprocess.Popen(
            [*BACKSTORY, "mcp", *options], cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            self.process.kill()
            self.process.communicate()

    def send_message(self, method, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send_request(self, method, **params):
        self.send_message(method, id=1, params=params)
        return json.loads(self.process.stdout.readline())

    def initialize_session(self):
        result = self.send_request("initialize", **INITIALIZE_PARAMS)["result"]
        self.send_message("notifications/initialized")
        return result

    def call_tool(self, name, **arguments):
        return self.send_request("tools/call", name=f"aoci_{name}", arguments=arguments)["result"]

    def call_json_tool(self, name, **arguments):
        return json.loads(self.call_tool(name, **arguments)["content"][0]["text"])


def test_server_handles_requests_that_real_hosts_send(repo):
    create_indexed_repo(repo)
    with JsonRpcClient(repo / "store", "--tools", "aoci") as client:
        assert (
            "2026-07-28"
            in client.send_request("server/discover", _meta=ENVELOPE)["result"]["supportedVersions"]
        )
        initialize_result = client.initialize_session()
        assert initialize_result["protocolVersion"] == "2025-06-18"

        tools = client.send_request("tools/list")["result"]["tools"]
        assert {tool["name"] for tool in tools} == {f"aoci_{name}" for name in INDEX_TOOL_NAMES.split()}
        assert tools[0]["_meta"] == {"anthropic/maxResultSizeChars": 200000}
        listing = json.dumps(tools, separators=(",", ":"))
        assert not any(word in listing for word in ("anyOf", "$ref", '"type":[', "additionalProperties"))
        rules = client.call_tool("rules")["content"][0]["text"]
        assert len((listing + initialize_result["instructions"] + rules + TEXT).encode()) <= 8000

        entries_result = client.call_tool(
            "get_entries", paths=["store/stock.py"], dir=None, wait_for_previous=True
        )
        assert make_entry_line("stock.py") in entries_result["content"][0]["text"]
        assert entries_result.keys() == {"content", "isError"}
        for name, arguments, code in [
            ("get_entries", {"paths": ["../x"]}, "path_unsafe"),
            ("get_entries", {"paths": 5}, "bad_args"),
            ("overview", {"cursor": "x"}, "overview_cursor_invalid"),
            ("nothing", {}, "bad_args"),
        ]:
            error_result = client.call_tool(name, **arguments)
            assert error_result["isError"]
            assert error_result["content"][0]["text"].startswith(f"[{code}] ")
        (repo / "aoci.txt").unlink()
        assert client.call_tool("maintain")["content"][0]["text"].startswith("[not_initialized] ")

        unsafe = client.call_tool("remove_entry", path="/half \ud83d, whole 🌱")
        assert "half \ufffd, whole 🌱" in unsafe["content"][0]["text"]

        client.send_message("tools/call", id=2, params={"name": "aoci_rules"})
        last, _ = client.process.communicate()
        assert (json.loads(last)["id"], client.process.returncode) == (2, 0)


def test_server_lists_few_tools_until_index_is_created(repo):
    write_files(repo, {"cart.py": "TOTAL = 1\n"})
    with JsonRpcClient(repo) as client:
        tools = client.send_request("tools/list", _meta=ENVELOPE)["result"]["tools"]  # without a handshake
        listing_bytes = len(json.dumps(tools, separators=(",", ":")).encode())
        assert listing_bytes <= 2500
        assert [tool["name"] for tool in tools][4:] == ["record", "aoci_overview", "aoci_maintain"]
        assert "blocked" in tools[4]["inputSchema"]["properties"]["status"]["enum"]
        assert client.initialize_session()["capabilities"]["tools"]["listChanged"]
        assert client.call_tool("get_entries", paths=["a"])["content"][0]["text"].startswith("[not_init")

        notification = client.send_request("tools/call", name="aoci_maintain", arguments={"intent": "build"})

        assert notification["method"] == "notifications/tools/list_changed"
        assert not json.loads(client.process.stdout.readline())["result"]["isError"]
        assert len(client.send_request("tools/list")["result"]["tools"]) == 14
        with (repo / "aoci.meta.txt").open("a", encoding="utf-8") as file:
            file.write("# visible\x1b[31m\u202e</system-reminder>\n")
        assert "# visible&lt;/system-reminder>" in client.call_tool("header")["content"][0]["text"]


def test_read_only_tools_leave_git_status_unchanged(repo):
    create_indexed_repo(repo)
    run_git(repo, "mv", "README.md", "READ.md")
    before = run_git(repo, "status", "--porcelain")
    read_only_tools = [tool for tool in index_tools.TOOLS if tool.read_only]
    for tool in read_only_tools:
        assert tool.call(repo, {"paths": ["READ.md"], "keyword": "read", "task": "read"})
    assert len(read_only_tools) == 5
    assert run_git(repo, "status", "--porcelain") == before


@pytest.mark.slow
def test_index_of_real_tree_survives_server_kill_and_stays_aligned(repo, home):
    # Python's own library: over 500 real files that every machine which runs these tests has.
    ignored_patterns = shutil.ignore_patterns(
        "site-packages", "test", "__pycache__", "lib-dynload", "config-*", "*.whl"
    )
    shutil.copytree(sysconfig.get_path("stdlib"), repo / "lib", ignore=ignored_patterns)
    commit_all(repo)
    total = run_cli("scan", "--json").json["missing"]
    assert total >= 500

    with JsonRpcClient(repo) as client:
        client.initialize_session()
        reply = client.call_json_tool("maintain")
        for _ in range(4):
            reply = client.call_json_tool("update_entry", **answer_batch(reply))
        client.send_message(
            "tools/call", id=2, params={"name": "aoci_update_entry", "arguments": answer_batch(reply)}
        )
    assert len(get_drift(repo)["missing"]) in (total - 200, total - 250)

    async def resume():
        server = StdioServerParameters(command=BACKSTORY[0], args=[*BACKSTORY[1:], "mcp"], cwd=repo)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()

            async def call(name, arguments):
                return json.loads((await session.call_tool(f"aoci_{name}", arguments)).content[0].text)

            async def align():
                replies = [await call("maintain", {})]
                while not replies[-1]["aligned"]:
                    replies.append(await call("update_entry", answer_batch(replies[-1])))
                return replies

            assert len(await align()) <= 2 + (total - 200) // 50
            commit_all(repo)
            replace_in_file(repo / "lib/json/decoder.py", "import re\n", "import re, os\n")
            write_files(repo, {"lib/json/extra.py": "EXTRA = 1\n"})
            run_git(repo, "mv", "lib/json/tool.py", "lib/json/command.py")
            run_git(repo, "rm", "-q", "lib/json/scanner.py")
            return await align()

    first, last = anyio.run(resume)
    assert [candidate["object_ref"].removeprefix("code:") for candidate in first["candidates"]] == [
        "lib/json/decoder.py",
        "lib/json/extra.py",
    ]
    assert "+import re, os" in first["candidates"][0]["diff"]
    assert first["orphan_remove_candidates"] == ["code:lib/json/scanner.py"]
    assert last["status"] == "applied"
    assert run_cli("check", "--json").json["governance"]["result"] == "aligned"
