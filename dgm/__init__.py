"""Learn graphical models from data.

Each public name is imported on first use, so `import dgm` loads no numerical library.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "fit": "dgm.api",
    "load": "dgm.results.result",
    "Result": "dgm.results.result",
    "import_data": "dgm.data.sources",
    "submit": "dgm.cluster.submit",
    "simulate": "dgm.evaluation.simulate",
    "compare": "dgm.evaluation.compare",
    "partial_correlation": "dgm.independence.partial",
    "read_network": "dgm.networks.files",
    "Network": "dgm.networks.network",
    "InputError": "dgm.errors",
    "RunError": "dgm.errors",
    "DgmWarning": "dgm.errors",
}
_SUBPACKAGES = ("graphs", "independence", "networks", "scores")

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"dgm.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'dgm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
