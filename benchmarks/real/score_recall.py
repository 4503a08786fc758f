"""Score search on questions about real coding history.

    score_recall.py DATA_DIRECTORY QUESTIONS [--verbose]

hit@k:  a session that holds the answer is among the first k of `Archive.search`.
answer: the reply to one default MCP `search_history` call contains one of the question's answer strings.
Both use default settings. Each line of QUESTIONS is a JSON object with `kind`, `question`, `sessions` (the
ids that hold the answer) and `answer` (strings, any of which counts).
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from typing import Any

from dataset import use_home


class McpClient:
    def __init__(self, command: list[str], cwd: Path) -> None:
        self.process = subprocess.Popen(
            command, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        client_info = {"name": "benchmark", "version": "1"}
        self.send_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info)
        self.send_message({"method": "notifications/initialized"})

    def send_message(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.process.stdin, flush=True)

    def send_request(self, method: str, **params: Any) -> Any:
        self.send_message({"id": 1, "method": method, "params": params})
        return next(reply for reply in map(json.loads, self.process.stdout) if reply.get("id") == 1)["result"]

    def call_tool(self, name: str, **arguments: Any) -> str:
        return self.send_request("tools/call", name=name, arguments=arguments)["content"][0]["text"]


def normalize_text(text: str) -> str:
    return "".join(character for character in text.casefold() if character.isalnum())


def contains_answer(reply: str, question: dict[str, Any]) -> bool:
    return any(normalize_text(answer) in normalize_text(reply) for answer in question["answer"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print the scores of each kind of question")
    options = parser.parse_args()
    use_home(options.data_directory.resolve() / "home")
    subprocess.run([sys.executable, "-m", "backstory", "sync"], check=True, stdout=subprocess.DEVNULL)
    from backstory import Archive

    archive = Archive(sync=False)
    client = McpClient([sys.executable, "-m", "backstory", "mcp"], options.data_directory / "repo")
    rows_by_kind = defaultdict(list)
    for question in map(json.loads, options.questions.read_text(encoding="utf-8").splitlines()):
        session_ids = [hit.session_id for hit in archive.search(question["question"], limit=5)]
        matches = [session_id in question["sessions"] for session_id in session_ids]
        reply = client.call_tool("search_history", query=question["question"])
        row = (any(matches[:1]), any(matches), contains_answer(reply, question), len(reply.encode()) // 3)
        rows_by_kind[question["kind"]].append(row)
        rows_by_kind["all"].append(row)
    client.process.terminate()
    for kind in [*sorted(rows_by_kind.keys() - {"all"}), "all"] if options.verbose else ["all"]:
        first, top_five, answered, reply_tokens = zip(*rows_by_kind[kind], strict=True)
        scores = {"hit@1": mean(first), "hit@5": mean(top_five), "answer": mean(answered)}
        scores = {name: round(value, 3) for name, value in scores.items()}
        print(json.dumps({"kind": kind} | scores | {"reply_tokens": median(reply_tokens), "n": len(first)}))


if __name__ == "__main__":
    main()
