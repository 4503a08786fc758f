"""Import-time optimizations shared by all commands."""

import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager


@contextmanager
def hide_modules(*names: str) -> Iterator[None]:
    """Make each module in `names` appear uninstalled, so that a library skips that optional dependency."""
    hidden_names = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden_names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden_names:
            del sys.modules[name]


def import_msgspec() -> None:
    with hide_modules("typing_extensions"):  # it imports `inspect`
        import msgspec  # noqa: F401


def import_with_lazy_modules(name: str, lazy_modules: Container[str]) -> None:
    """Import the module `name` as if it declared `__lazy_modules__`, which Python 3.14 ignores."""
    from importlib.util import find_spec, module_from_spec

    if name in sys.modules or not ((spec := find_spec(name)) and spec.loader):
        return
    module = sys.modules[name] = module_from_spec(spec)
    vars(module)["__lazy_modules__"] = lazy_modules
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    parent_name, _, attribute = name.rpartition(".")
    if parent_name:
        setattr(sys.modules[parent_name], attribute, module)
