from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from backstory.core.config import set_user_setting
from tests.archive.team.servers import OpenSearchNode
from tests.support import run_cli


@dataclass
class TeamFixture:
    node: OpenSearchNode
    index: str
    home: Path
    monkeypatch: pytest.MonkeyPatch

    def connect(self, machine: str) -> None:
        run_cli("team", "connect", self.node.url, "--index", self.index, "--machine", machine)

    def set_urls(self, *urls: str) -> None:
        set_user_setting("team", "urls", list(urls))

    def switch_home(self, directory_name: str, machine: str = "") -> Path:
        """Switch to the home directory of another connected machine, or back to `home`."""
        home = self.home.with_name(directory_name)
        for name in ("HOME", "USERPROFILE"):
            self.monkeypatch.setenv(name, str(home))
        if not home.exists():
            home.mkdir()
            (home / ".gitconfig").write_bytes((self.home / ".gitconfig").read_bytes())
            self.connect(machine or directory_name)
        return home

    def list_documents(self) -> list[dict]:
        self.node.request("POST", f"/{self.index}/_refresh")
        hits = self.node.request("GET", f"/{self.index}/_search?size=10000")["hits"]["hits"]
        return [hit["_source"] | {"id": hit["_id"]} for hit in hits]

    def count_chunks(self) -> Counter[str]:
        return Counter(
            {document["chunk"]: document["session_id"] for document in self.list_documents()}.values()
        )

    def contains(self, word: str) -> bool:
        """Return whether `word` is stored as text or indexed as a term."""
        query = {"query": {"multi_match": {"query": word.lower(), "fields": ["talk", "work"]}}}
        return word in str(self.list_documents()) or bool(
            self.node.request("POST", f"/{self.index}/_count", query)["count"]
        )


def share_and_push(*projects: str) -> dict:
    run_cli("team", "share", *projects, "--yes")
    return run_cli("team", "push", "--json").json


def count_sent(report: dict) -> int:
    return sum(share["chunks"] for share in report["sent"])
