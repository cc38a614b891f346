"""Priors over DAGs. Each is a product over the arcs, so equivalent DAGs are equally likely."""

import math


def log_arc_weight(graph_prior: str, p: int) -> float:
    """Under the sparse prior each arc divides a DAG's probability by p: a node expects about one parent."""
    return -math.log(p) if graph_prior == "sparse" else 0.0
