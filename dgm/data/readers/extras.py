"""The libraries for rarer formats, which `dgm[formats]` installs."""

from importlib import import_module
from typing import Any

from dgm.errors import InputError


def extra(module: str, source: object) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"Reading {source} needs the package {module.partition('.')[0]}. "
            "Install it with: pip install 'dgm[formats]'"
        ) from None
