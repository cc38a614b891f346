"""The node families. Every module here that defines `FAMILY` is picked up."""

from importlib import import_module
from pkgutil import iter_modules

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Column, Table
from dgm.model.categories import variables
from dgm.model.families.family import Family


def find_families() -> dict[str, Family]:
    """By the kind of column that each one models."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return {module.FAMILY.kind: module.FAMILY for module in modules if hasattr(module, "FAMILY")}


FAMILIES = find_families()


def has_family(column: Column) -> bool:
    return column.kind in FAMILIES and FAMILIES[column.kind].levels in (None, len(column.levels))


def varying_nodes(table: Table, targets: np.ndarray | None = None) -> list[np.ndarray]:
    """The columns that are not constant: levels, then the rest by kind. `targets` masks those wanted."""
    varies = (table.cached(moments).sd > 0) & (True if targets is None else targets)
    kinds = np.where(table.cached(variables).is_level, "", table.kinds)
    return [np.flatnonzero(varies & (kinds == kind)) for kind in np.unique(kinds[varies])]
