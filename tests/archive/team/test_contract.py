"""The local engine's search tests, run again with every read answered by the cluster."""

import pytest

from backstory import Archive
from tests.archive.search.test_passages import *  # noqa: F403
from tests.archive.search.test_service import *  # noqa: F403
from tests.histories import ClaudeLog, write_long_session
from tests.support import run_cli

pytestmark = pytest.mark.slow

# These use no engine or concern local files. test_view.py and test_push.py cover the team equivalents.
del test_find_date_expression_resolves_range  # noqa: F821
del test_find_date_expression_ignores_non_dates  # noqa: F821
del test_hit_references_message_chunk_and_resume_command  # noqa: F821
del test_reads_exclude_ignored_chunks  # noqa: F821
del test_repeated_search_reflects_appended_and_forgotten_text  # noqa: F821
del test_split_passages_preserves_text_within_size_limit  # noqa: F821


@pytest.fixture(autouse=True)
def on_the_cluster(team, monkeypatch):
    from backstory.archive.team.push import push_chunks
    from backstory.archive.team.push_plan import list_shareable_chunks  # these need the extra
    from backstory.archive.team.share_summary import summarize_shares
    from backstory.archive.team.sharing import share_repositories

    open_archive = Archive.__init__

    def pushed_first(self, root=None, **options):
        open_archive(self, root, **options | {"team": True})
        share_repositories(self.root, summarize_shares(list_shareable_chunks(self.root)))
        push_chunks(self.root)

    monkeypatch.setattr(Archive, "__init__", pushed_first)


def test_fixture_routes_reads_to_cluster(home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    assert [hit.machine for hit in Archive().search("hello")] == ["ada"]
    assert [item["machine"] for item in run_cli("steer", "--json").json["items"]] == ["ada"]


def test_local_and_cluster_engines_return_same_hits(home, repo):
    write_long_session(home, repo)
    for number, text in enumerate(
        ["cache", "cache eviction", "the eviction of a stale cache entry", "other"]
    ):
        ClaudeLog(home, repo, f"s{number}").add_turn(text, "Filler. " * number).add_command(
            "make", "cache miss", exit=1
        )
    on_cluster, local = Archive(), Archive()
    local.team = False

    for query in ("cache eviction", "longx33 step", "stale"):
        cluster_hits, local_hits = on_cluster.search(query), local.search(query)
        hit_fields = [
            [(h.session_id, h.position, h.snippet, h.highlights) for h in hits]
            for hits in (cluster_hits, local_hits)
        ]
        assert hit_fields[0] == hit_fields[1]
        assert [hit.score for hit in cluster_hits] == pytest.approx([hit.score for hit in local_hits], abs=3)
