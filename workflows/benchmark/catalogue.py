"""Every simulated case by its name, and the form in which a rival gets a table."""

from pathlib import Path

import numpy as np
import pandas as pd

import dgm
from workflows.benchmark import cases, dag_cases, hard_cases

NETWORKS = ("alarm", "andes", "pigs")
SIMULATED = {"mixed-200": ("mixed", {"p": 200}), "rare-200": ("ising", {"p": 200, "n": 2000, "mean": 0.05})}


def network_file(name: str, networks: str | Path) -> Path | None:
    """The BIF file behind a case such as `alarm-2000`, which has 2,000 rows. Other cases have none."""
    network = name.partition("-")[0]
    return Path(networks, f"{network}.bif") if network in NETWORKS else None


def at_hand(name: str, networks: Path) -> bool:
    return not (path := network_file(name, networks)) or path.is_file()


def draw(name: str, seed: int, networks: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and its true edges with their weights, if they have any."""
    if name in cases.CASES:
        data, weights = cases.make(name, seed)
        table, pairs = hard_cases.named(data, weights)
        return table, _edges(pairs).assign(weight=weights[weights != 0])
    if name in hard_cases.CASES:
        table, pairs = hard_cases.make(name, seed)
        return table, _edges(pairs)
    if name in SIMULATED:
        model, options = SIMULATED[name]
        simulation = dgm.simulate(model, seed=seed, **options)
        return simulation.data, simulation.truth
    if path := network_file(name, networks):
        network = dgm.read_network(path)
        table = network.sample(int(name.partition("-")[2]), seed=seed)
        return table.sample(frac=1, axis=1, random_state=seed), _edges(network.arcs)  # the order tells arrows
    data, truth = dag_cases.make(name, seed)
    return hard_cases.named(data)[0], truth


def _edges(pairs: list[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["source", "target"])


def as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Labels become codes, two values become 0 and 1, and a gap takes its column's median."""

    def numbers(column: pd.Series) -> pd.Series:
        if column.nunique() <= 2 or not pd.api.types.is_numeric_dtype(column):
            codes = pd.factorize(column, sort=True)[0]
            column = pd.Series(np.where(codes < 0, np.nan, codes), column.index)
        return column.fillna(column.quantile(interpolation="lower")) if column.hasnans else column

    return pd.DataFrame({name: numbers(column) for name, column in table.items()})
