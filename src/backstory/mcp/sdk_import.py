"""Import the MCP SDK quickly: Codex waits one second for a server by default.

Each step only postpones work or skips an optional dependency. If a later SDK or pydantic makes a step
ineffective, the import is slower and its result is the same.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec
from typing import Any

from backstory.core.startup import hide_modules, import_with_lazy_modules

# The low-level server, preceded by the modules that it imports for default values of HTTP options
_SERVER_MODULES = ("transport_security", "streamable_http_manager", "lowlevel.server")


class _HttpModuleNames:
    """The modules that the SDK needs only for its HTTP transport."""

    def __contains__(self, name: object) -> bool:
        return str(name).startswith(("starlette.", "mcp.server.auth.")) or "streamable_http" in str(name)


def import_sdk() -> None:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # finding them reads every package's metadata
    for name in ("mcp", "mcp.server", "mcp.server.lowlevel"):
        if name not in sys.modules:
            _defer_package(name)
    with hide_modules("uvicorn"), _defer_validators():
        for name in _SERVER_MODULES:
            import_with_lazy_modules(f"mcp.server.{name}", _HttpModuleNames())


def _defer_package(name: str) -> None:
    """Run the package's `__init__.py` only if one of its re-exports is used. `mcp` imports the client."""
    spec = find_spec(name)
    assert spec
    assert spec.loader
    package, loader = module_from_spec(spec), spec.loader

    def load_attribute(attribute: str) -> Any:
        del package.__dict__["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    package.__dict__["__getattr__"] = load_attribute
    sys.modules[name] = package


@contextmanager
def _defer_validators() -> Iterator[None]:
    """Make pydantic's `defer_build` the default. The SDK defines over 500 models, and a session uses few."""
    from pydantic import BaseModel, TypeAdapter

    adapter_default = vars(TypeAdapter).get("_defer_build")
    BaseModel.model_config["defer_build"] = True
    TypeAdapter._defer_build = True  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
        TypeAdapter._defer_build = adapter_default  # type: ignore[assignment, method-assign]
