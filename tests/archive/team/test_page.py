import html
import re

import pytest

from tests.archive.team.support import share_and_push
from tests.histories import ClaudeLog
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow


def test_page_links_team_hits_to_transcript_of_each_machine(team, home, repo):
    ClaudeLog(home, repo).add_turn("hello", "went left")
    share_and_push()
    ClaudeLog(team.switch_home("bob"), repo).add_turn("hello", "went right")
    share_and_push()
    team.switch_home("home")

    with run_server(repo) as server:
        server.wait_for_sync()
        assert 'name="team"' in server.get_view("/")
        assert "bob" not in server.get_view("/", q="hello")
        for query in ("", "hell"):
            links = sorted(re.findall(r'href="(/session\?.*?)"', server.get_view("/", q=query, team=1)))
            session_links = {link.partition("&")[0]: link for link in links}.values()
            ada, bob = (server.request(f"/api{html.unescape(link)}").text for link in session_links)
            assert ("went left" in ada, "went right" in bob, "Reopen" in bob) == (True, True, False)
