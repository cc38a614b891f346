"""Join the graph between subjects to the graph within them."""

import numpy as np
import pandas as pd

from dgm.model.estimate import Estimate


def join_levels(
    within: Estimate, names: np.ndarray, between: Estimate, own_names: np.ndarray, constant: list[str]
) -> None:
    """Give the `constant` columns their edges from `between`, whose nodes are `own_names`."""
    position, is_constant = pd.Index(names).get_indexer(own_names), np.isin(names, constant)

    def joined(inner: pd.DataFrame, outer: pd.DataFrame) -> pd.DataFrame:
        outer = outer.assign(source=position[outer.source], target=position[outer.target])
        inner, outer = (
            edges[(is_constant[edges.source] | is_constant[edges.target]) == level].assign(between=level)
            for edges, level in ((inner, False), (outer, True))
        )
        return pd.concat([inner, outer], ignore_index=True)

    within.edges = joined(within.edges, between.edges)
    within.rules = {rule: joined(edges, between.rules[rule]) for rule, edges in within.rules.items()}
    within.warnings += [f"Between subjects: {warning}" for warning in between.warnings]
    within.misfit |= between.misfit
