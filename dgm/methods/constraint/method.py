"""The PC algorithm (Spirtes and Glymour, 1991): an equivalence class from conditional-independence tests."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.engine.job import Job
from dgm.errors import InputError, listing
from dgm.graphs.equivalence import extension
from dgm.graphs.pdag import Pdag
from dgm.independence.choice import chosen_test, make_tester
from dgm.independence.tester import Tester
from dgm.methods.constraint.colliders import collider_evidence
from dgm.methods.constraint.explain import separation_tables
from dgm.methods.constraint.options import PcOptions
from dgm.methods.constraint.orientation import Orientation
from dgm.methods.constraint.revision import revise
from dgm.methods.constraint.skeleton import Skeleton, find_skeleton
from dgm.methods.constraint.weights import edge_weights
from dgm.methods.linear import dag_precision, in_data_units
from dgm.model.estimate import Estimate, edge_table

EDGE_BYTES = 250  # for each edge left after depth 0, over all the arrays of a depth
MANY_CHANCE_NEIGHBOURS = 20
SHALLOW = 3  # sets up to this size remove nearly all the edges that PC ever removes


def default_alpha(p: int) -> float:
    """The level at which chance alone gives a variable at most one neighbour at depth 0, to two digits."""
    return min(0.01, float(f"{1 / p:.2g}"))


def check(job: Job, options: PcOptions) -> None:
    chosen_test(job.table, options)


def fit(job: Job, options: PcOptions) -> Estimate:
    table = job.table
    options = replace(
        options, test=chosen_test(table, options), alpha=options.alpha or default_alpha(table.p)
    )
    tester = make_tester(table, options)
    if tester.deepest < 0:
        raise InputError(f"The test needs at least {table.n - tester.deepest} rows, and there are {table.n}.")
    shared, per_unit = tester.memory(0)
    chance_neighbours = options.alpha * table.p
    shared += EDGE_BYTES * chance_neighbours * table.p / 2
    job.require_memory("PC", shared, per_unit, "Give a smaller --alpha.")

    skeleton = find_skeleton(job, options, tester)
    regained = revise(job, options, skeleton)
    test, depth = "a function" if callable(options.test) else options.test, len(skeleton.depths) - 1
    estimate = Estimate(
        edge_table(*skeleton.pairs.T),
        tables={"depths": pd.DataFrame(skeleton.depths)}
        | separation_tables(skeleton.separations, job.knowledge),
        info={"test": test, "alpha": options.alpha, "max_depth": depth},
        notes=[f"Tested with {test} at alpha {options.alpha:g}, with conditioning sets of up to {depth}."],
        warnings=skeleton.warnings,
    )
    if regained:
        estimate.notes.append(f"Edges that came back once the earlier parents were given: {regained:,}.")
    if len(job.knowledge.weighted):
        estimate.notes.append("PC has no use for prior probabilities between 0 and 1, and ignored them.")
    if chance_neighbours > MANY_CHANCE_NEIGHBOURS:
        estimate.warnings.append(
            f"Among {table.p:,} variables, alpha {options.alpha:g} lets many edges through by chance. "
            f"Try --alpha {default_alpha(table.p):g}."
        )
    graph = _orient(job, options, tester, skeleton, estimate)
    arcs, edges = graph.arcs(), graph.edges()
    pairs = np.concatenate([arcs, edges])
    p_value = np.where(job.knowledge.requires(*pairs.T), np.nan, np.exp(skeleton.log_p_of(*pairs.T)))
    directed, tested = np.arange(len(pairs)) < len(arcs), ~skeleton.bounded[pairs].any(axis=1)
    # Contradictory arrows betray a lost edge nearby, and that casts doubt on the other arrows there too.
    conflicts = estimate.tables["conflicts"][["source", "middle", "target"]]
    troubled = pd.Index(table.names).isin(conflicts.to_numpy().ravel())
    disputed = directed & troubled[pairs].any(axis=1) & job.knowledge.allows(*pairs.T[::-1])
    estimate.edges = edge_table(
        *pairs.T, directed=directed, p_value=p_value, fully_tested=tested, disputed=disputed
    )
    _report_untested(estimate, table.names, skeleton)
    if not skeleton.crowded:
        _add_model(job, options, graph, skeleton, estimate)
    return estimate


def _report_untested(estimate: Estimate, names: np.ndarray, skeleton: Skeleton) -> None:
    edges = estimate.edges
    degrees = np.bincount(edges[["source", "target"]].to_numpy().ravel(), minlength=len(names))
    nodes = np.flatnonzero(skeleton.bounded * degrees)
    if not len(nodes):
        return
    hubs = names[nodes[np.lexsort((skeleton.rank[nodes], -degrees[nodes]))]]
    depth, doubtful = skeleton.bounded[nodes].min(), (~edges["fully_tested"]).sum()
    (estimate.warnings if depth <= SHALLOW else estimate.notes).append(
        f"There were too many conditioning sets around {listing(hubs, 3)}. From depth {depth} on, only sets "
        f"of the most strongly associated neighbours were tried, so {doubtful:,} of the {len(edges):,} edges "
        "may be indirect: see the column 'fully_tested' of `dgm edges --details`. A new run with "
        f"--max-depth {depth} tries all to that size."
    )


def _orient(job: Job, options: PcOptions, tester: Tester, skeleton: Skeleton, estimate: Estimate) -> Pdag:
    orientation = Orientation(job.table.p, skeleton.pairs)
    skeleton.drop(orientation.follow_knowledge(job.knowledge, skeleton.pairs, skeleton.log_p))
    if skeleton.crowded:
        estimate.warnings.append(
            "The graph is too dense to look for colliders, so it has no arrows from the data and no network. "
            "Give a larger --max-depth or a smaller --alpha, or use --method search."
        )
    else:
        triples, evidence = collider_evidence(job, options, tester, skeleton)
        orientation.follow_colliders(triples, evidence)
        orientation.follow_rules()
        estimate.info["undecided_triples"] = int((evidence == 0).sum())
    conflicts = estimate.tables["conflicts"] = orientation.conflict_table(job.table.names, skeleton.rank)
    if len(conflicts):
        estimate.notes.append(
            f"Conflicts between arrows: {len(conflicts):,}. The stronger evidence was followed; the table "
            "'conflicts' lists the arrows that were overruled."
        )
    return orientation.graph


def _add_model(job: Job, options: PcOptions, graph: Pdag, skeleton: Skeleton, estimate: Estimate) -> None:
    """A DAG of the class, weights and, for continuous columns, a precision matrix."""
    table, arcs, edges = job.table, graph.arcs(), graph.edges()
    continuous = table.kinds == "continuous"
    dag, consistent = extension(table.p, arcs, edges, skeleton.rank + table.p * continuous)
    estimate.dag, estimate.info["extendable"] = dag, consistent
    if not consistent:
        estimate.notes.append(
            "No DAG has exactly these v-structures (a -> m <- b), so the fitted network has a few more."
        )
    redundant = np.bincount(skeleton.original)[skeleton.original] > 1
    weighted = estimate.edges.assign(weight=edge_weights(table, graph))
    estimate.edges = in_data_units(table, weighted, rows=weighted["directed"])
    if continuous.any():
        estimate.precision, collinear = dag_precision(table, dag)
        redundant |= collinear
    if redundant.any() and not callable(options.test):
        estimate.warnings.append(
            f"{listing(table.names[redundant])} are copies or collinear, or nearly so. No test can tell "
            "which of them an edge belongs to. Drop the redundant columns."
        )
