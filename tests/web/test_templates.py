"""A template is not type-checked, so a renamed field would fail only in the branch that reads it."""

import typing
from collections import Counter
from datetime import date

import pytest
from jinja2 import Environment, PackageLoader, UndefinedError, nodes
from jinja2.runtime import LoopContext

from backstory.app.brief.builder import Brief
from backstory.app.browsing import FilterChoices
from backstory.app.entry_listing import EntryListing
from backstory.app.index_coverage import ChunkTokenUsage, Coverage
from backstory.app.usage.activity import ActivityReport
from backstory.app.why.commit_cost import CommitUsageReport
from backstory.app.why.results import BlameResult, WhyResult
from backstory.archive.model.results import SearchHit, Session
from backstory.continuity.portability.status import PortabilityStatus
from backstory.index.retrieval.status import IndexStatus
from backstory.index.verification.verify import VerificationResult
from backstory.web.highlighting import DiffLine
from backstory.web.rendering import render_template
from backstory.web.request_context import RequestContext
from backstory.web.steps import TranscriptStep
from backstory.web.treemap import Tile
from backstory.web.views.transcript import FindResult

RENDERED_TYPES = [
    *(ActivityReport, Brief, Coverage, DiffLine, EntryListing, FilterChoices, FindResult, IndexStatus),
    *(ChunkTokenUsage, PortabilityStatus, SearchHit, Session, Tile, TranscriptStep, VerificationResult),
    BlameResult,
    CommitUsageReport,
    *(WhyResult, RequestContext, LoopContext, Counter, date, type(date.min - date.min), str, list),
]
INSTANCE_ATTRIBUTES = {"archive", "team", "roots", "query", "index0"}
LOADER = PackageLoader("backstory.web")


def collect_attributes(annotation, visited):
    """Return the attribute names of a type, and of every type that its fields refer to."""
    names = set()
    for argument in typing.get_args(annotation):
        names |= collect_attributes(argument, visited)
    if isinstance(annotation, type) and annotation not in visited:
        visited.add(annotation)
        names |= set(dir(annotation))
        if annotation.__module__.startswith("backstory"):
            for field_type in typing.get_type_hints(annotation).values():
                names |= collect_attributes(field_type, visited)
    return names


def parse_template(name):
    return Environment().parse(LOADER.get_source(Environment(), name)[0])


def test_templates_read_only_attributes_that_exist():
    known_names = INSTANCE_ATTRIBUTES | collect_attributes(tuple[*RENDERED_TYPES], set())
    macros = parse_template("macros.html")
    known_names |= {macro.name for macro in macros.find_all(nodes.Macro)} | {"state_labels"}
    # These are namespaces and dictionaries, whose keys Jinja also exposes as attributes.
    untyped_names = {"stack", "strip", "counts"}

    read_names = {
        (name, node.attr)
        for name in LOADER.list_templates()
        for node in parse_template(name).find_all(nodes.Getattr)
        if getattr(node.node, "name", "") not in untyped_names
    }

    assert len(read_names) > 200
    assert {(name, attribute) for name, attribute in read_names if attribute not in known_names} == set()


def test_undefined_variable_raises():
    with pytest.raises(UndefinedError, match="turns"):
        render_template("outline")
