"""A fitted network as it is written for other people: with no row's label, and no row's measurement."""

from collections.abc import Iterator
from dataclasses import replace

from dgm.data.knots import pooled_knots
from dgm.data.table import Label
from dgm.model.labels import FEWEST_SHARING, is_public, spelling
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Categorical


def _categories(network: Factorisation | None) -> Iterator[Categorical]:
    while network:
        yield from network.discrete.values()
        network = network.unadjusted


def rare_labels(network: Factorisation) -> dict[str, dict[Label, str]]:
    """For each variable that has any, the labels that only a row or two had, and what stands in for them."""
    rows: dict[str, float] = {}  # the most in any variable
    fitted = [(node, counts) for node in _categories(network) if (counts := node.state_rows()) is not None]
    for node, counts in fitted:
        for word, count in zip(map(spelling, node.states), counts.tolist(), strict=True):
            rows[word] = max(rows.get(word, 0), count)
    rare = {word for word, count in rows.items() if 0 < count < FEWEST_SHARING and not is_public(word)}
    found: dict[str, dict[Label, str]] = {}
    for node, _ in fitted:
        for k, state in enumerate(node.states if node.cuts is None else (), 1):
            if spelling(state) in rare and state != f"withheld_{k}":
                found.setdefault(node.name, {}).setdefault(state, f"withheld_{k}")
    return found


def shared(network: Factorisation) -> Factorisation:
    network = network.relabelled(rare_labels(network))
    if not network.exact_knots:
        return network
    pooled = {
        name: replace(node, knots=pooled_knots(*node.knots.T))
        for name, node in network.gaussian.items()
        if node.knots is not None
    }
    return Factorisation((network.nodes | pooled).values())
