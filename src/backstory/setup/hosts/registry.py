"""The module that configures each host. Each one satisfies `protocol.Host`."""

from importlib import import_module
from typing import cast

from backstory.agents import HOSTS
from backstory.setup.hosts.protocol import Host

_MODULE_NAMES = {"continue": "continue_dev"}  # a Python keyword

HOST_MODULES = {
    name: cast(Host, import_module(f"backstory.setup.hosts.{_MODULE_NAMES.get(name, name)}"))
    for name in HOSTS
}
