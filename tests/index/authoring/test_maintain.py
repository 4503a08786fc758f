"""Maintenance of an index that covers only some files."""

import json
import re

import pytest

from backstory.core.budget import count_tokens
from backstory.core.errors import BackstoryError
from tests.index.support import (
    answer_batch,
    call_tool,
    call_tool_text,
    get_offered_paths,
    get_path,
    make_entry_line,
)
from tests.support import commit_all, run_cli, run_git, write_files

PATHS = [f"service/internal/billing/module_{number:02}.py" for number in range(30)]
INDEXED, UNINDEXED = PATHS[:8], PATHS[8:]


def make_source(path, changed_line_count=0):
    lines = [f"total_{number} = compute_invoice_total(order, {path!r})\n" for number in range(60)]
    return "".join(line.replace("compute", "round") for line in lines[:changed_line_count]) + "".join(
        lines[changed_line_count:]
    )


def make_long_entry(path):
    return make_entry_line(
        path,
        "Computes and rounds the totals of an invoice before tax",
        r=f"code:{PATHS[-1]}",
        a="compute_invoice_total,round_invoice_total",
        s="Amounts are integer cents; round once, after summing",
    )


def edit_sources(root, paths, changed_line_count=3):
    write_files(root, {path: make_source(path, changed_line_count) for path in paths})


@pytest.fixture
def building(repo):
    """A first build that has stored one batch."""
    write_files(repo, {path: make_source(path) for path in PATHS})
    run_cli("scan")
    run_cli("config", "set", "code_cognition_batch_entries", len(INDEXED))
    commit_all(repo)
    reply = call_tool(repo, "update_entry", **answer_batch(call_tool(repo, "maintain"), make_long_entry))
    assert get_offered_paths(reply) == UNINDEXED[:8]
    return repo


@pytest.fixture
def partial(building):
    commit_all(building)
    return building


@pytest.mark.parametrize(
    ("paths", "changed_line_count"),
    [(INDEXED[:3], 3), (INDEXED[:3], 60), ([*INDEXED[:2], UNINDEXED[0]], 3), (UNINDEXED[:3], 3)],
)
def test_maintenance_of_three_files_costs_at_most_1200_tokens(partial, paths, changed_line_count):
    edit_sources(partial, paths, changed_line_count)
    offer_text = call_tool_text(partial, "maintain")
    offer = json.loads(offer_text)
    assert (offer["status"], get_offered_paths(offer)) == ("authoring_required", paths)
    assert [offer_text.count(f'"code:{path}"') for path in paths] == [1, 1, 1]
    assert not re.search("[0-9a-f]{13}", offer_text)
    assert ["+total_0 = round" in candidate.get("diff", "") for candidate in offer["candidates"]] == [
        path in INDEXED for path in paths
    ]
    assert ("A Layer" in offer_text) == (paths[-1] in UNINDEXED)
    arguments = answer_batch(offer, make_long_entry)
    for entry in arguments["entries"]:
        if get_path(entry) in INDEXED:
            entry |= {"new_entry": "", "confirm": True}
    reply_text = call_tool_text(partial, "update_entry", **arguments)
    reply = json.loads(reply_text)
    assert (reply["status"], reply["candidates"], reply["remaining"]) == ("applied", [], 0)
    assert f"{len(set(UNINDEXED) - set(paths))} other files have no entry" in reply["next_action"]
    assert count_tokens(offer_text + json.dumps(arguments) + reply_text) <= 1200


def test_maintain_offers_remaining_files_only_with_build_intent(partial):
    reply = call_tool(partial, "maintain")
    assert (reply["status"], reply["candidates"], reply["aligned"]) == ("applied", [], False)
    reply, written_paths = call_tool(partial, "maintain", intent="build"), []
    while reply["candidates"]:
        written_paths += get_offered_paths(reply)
        reply = call_tool(partial, "update_entry", **answer_batch(reply))
    assert (written_paths, reply["aligned"]) == (UNINDEXED, True)


def test_interrupted_build_resumes_until_a_file_changes(building):
    assert get_offered_paths(call_tool(building, "maintain")) == UNINDEXED[:8]
    edit_sources(building, INDEXED[:1])
    offer = call_tool(building, "maintain")
    assert get_offered_paths(offer) == INDEXED[:1]
    assert call_tool(building, "update_entry", **answer_batch(offer))["candidates"] == []
    assert call_tool(building, "maintain")["candidates"] == []


def test_maintain_offers_unindexed_file_until_its_commit_is_pushed(partial):
    edit_sources(partial, [INDEXED[0], UNINDEXED[0]])
    commit_all(partial)
    assert get_offered_paths(call_tool(partial, "maintain")) == [INDEXED[0], UNINDEXED[0]]
    run_git(partial, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert get_offered_paths(call_tool(partial, "maintain")) == [INDEXED[0]]


def test_object_refs_restricts_both_calls(partial):
    edit_sources(partial, INDEXED[:2])
    offer = call_tool(partial, "maintain", object_refs=[f"code:{INDEXED[1]}", UNINDEXED[5]])
    assert get_offered_paths(offer) == [INDEXED[1], UNINDEXED[5]]
    assert call_tool(partial, "update_entry", **answer_batch(offer))["candidates"] == []
    assert call_tool(partial, "maintain", object_refs=["service"])["code_plan"]["total_targets"] == 22
    with pytest.raises(BackstoryError, match="does not exist"):
        call_tool(partial, "maintain", object_refs=["service/intern"])
