"""The node families. Every module here that defines `FAMILY` is picked up."""

from importlib import import_module
from pkgutil import iter_modules

from dgm.methods.quasi_bayes.families.family import Family

_modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]

# By the kind of column that each one models.
FAMILIES: dict[str, Family] = {m.FAMILY.kind: m.FAMILY for m in _modules if hasattr(m, "FAMILY")}
