"""The memory that coding agents share."""

# Hooks start a process per event, so nothing is imported here until it is used, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from backstory.app.archive import Archive
    from backstory.app.repository import Repository
    from backstory.core.errors import BackstoryError

__version__ = "0.2.0"
__all__ = ["Archive", "BackstoryError", "Repository"]

_MODULES = {"Archive": "app.archive", "Repository": "app.repository", "BackstoryError": "core.errors"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'backstory' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"backstory.{_MODULES[name]}"), name)
