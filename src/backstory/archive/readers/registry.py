"""Load the reader that an `AgentSpec` names."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from backstory.agents import AGENT_SPECS, AGENTS

if TYPE_CHECKING:
    from backstory.archive.model.events import Event, LogSource


class LogReader(Protocol):
    """The interface of each agent's reader module."""

    def list_sources(self, path: str) -> Iterator[LogSource]:
        """Yield the sessions in the log at `path`. Raise `ValueError` if its format is not recognized."""

    def read_events(self, source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
        """Yield the events after the checkpoint `state`. File contents are omitted unless `all_output`."""


def get_reader(agent: str) -> LogReader:
    if agent not in AGENTS:
        raise ValueError(f"agent is {agent!r}; expected one of {', '.join(AGENTS)}")
    return cast("LogReader", import_module(AGENT_SPECS[agent].reader))
