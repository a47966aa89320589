"""Defers a package's slow imports. River and numba take over a second, which `--help` avoids."""

import importlib
import sys
from collections.abc import Callable, Mapping


def build_lazy_getattr(package: str, modules_by_name: Mapping[str, str]) -> Callable[[str], object]:
    """Return a `__getattr__` for `package`. The modules are relative to `stream_bandit`."""

    def load_attribute(name: str) -> object:
        if name not in modules_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(f"{__package__}.{modules_by_name[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return load_attribute
