"""`--method dag-mcmc`: chains start from their own searches, and run in stages until they agree."""

from functools import partial, reduce

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.methods.linear import coefficients, in_data_units, parent_sets
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.description import data_scores, describe
from dgm.methods.scored.joining import join
from dgm.methods.scored.mcmc.chain import Task, advance, copy_arcs, warm_up, without_records
from dgm.methods.scored.mcmc.options import DagMcmcOptions
from dgm.methods.scored.mcmc.parent_sets import new_parent_sets, no_parent_sets
from dgm.methods.scored.mcmc.plan import PILOTS, Plan
from dgm.methods.scored.mcmc.posterior import consensus, pool
from dgm.methods.scored.mcmc.records import VISITS
from dgm.methods.scored.problem import Problem
from dgm.methods.scored.scanning import best_additions
from dgm.methods.scored.search.method import search
from dgm.model.estimate import SMALLEST_PROBABILITY, Estimate, edge_table
from dgm.scores.scorer import FamilyScorer

CHAIN_BYTES = 40_000  # per node, for a search or for a chain's copies and records
SETTLED = 0.01  # the Monte Carlo error of every arc's probability at which a run of default length stops
DOUBTFUL = 0.05  # the error that earns a warning
NEGLIGIBLE = 10.0  # a mode that scores this far below another has no share of the posterior to speak of


def _warm_chains(job: Job, problem: Problem, plan: Plan, chains: int) -> list[Arrays]:
    """Each chain starts from its own searches, but for the parts where the first few found far better."""
    searches = max(chains * plan.searches, PILOTS)
    found = job.map("starts", partial(search, problem, "annealing"), range(searches))
    best, starts = reduce(join, found[:PILOTS]), []
    for chain in range(chains):
        own = reduce(join, found[chain * plan.searches : (chain + 1) * plan.searches])
        starts.append(join(own, best, NEGLIGIBLE)["arcs"])
        problem.require_edges(job.table, starts[-1])
    return job.map("warm-up", partial(warm_up, problem, plan), list(enumerate(starts)))


def _affinity(table: Table, scorer: FamilyScorer, pilots: list[Arrays]) -> np.ndarray:
    """Each [node, parent]'s claim to be a candidate: visits either way, then pairwise dependence."""
    p, nodes, no_arcs = scorer.p, np.arange(scorer.p), np.empty((0, 2), np.int64)
    arcs, visits, alone = pool(pilots), np.zeros((p, p)), np.full((p, p), -np.inf)
    visits[arcs["target"], arcs["source"]] = arcs["probability"]
    additions, gains = best_additions(table, scorer, Dag.of(scorer, no_arcs), nodes, p, no_arcs)
    alone[additions[:, 1], additions[:, 0]] = gains
    affinity = visits + 0.2 * visits.T + 0.05 / p * alone.argsort(axis=1).argsort(axis=1)
    return np.where(np.isfinite(scorer.arc_prior.of(nodes, nodes[:, None])), affinity, -1)


def _may_stop(states: list[Arrays], plan: Plan, stage: int) -> bool:
    """Past the ample length a run goes on only if it would end in a warning, and could get rid of it."""
    done = int(states[0]["done"])
    ample = 2 * done > plan.ample
    if len(states) == 1:  # with nothing to compare, as long as most problems take
        return ample or stage >= 4
    error = np.max(pool(states)["mc_error"].to_numpy(), initial=0)
    curable = error * np.sqrt(done / plan.longest) < DOUBTFUL < error
    return bool(error < SETTLED or (ample and not curable))


def _sample(
    job: Job, problem: Problem, plan: Plan, scorer: FamilyScorer, options: DagMcmcOptions
) -> list[Arrays]:
    warm = _warm_chains(job, problem, plan, max(options.chains, PILOTS * plan.independent))
    states = [without_records(each) for each in warm[: options.chains]]
    sets = no_parent_sets()
    for stage, end in enumerate(plan.stages(options.iterations)):
        if plan.independent and plan.candidates(stage) > sets.listed.shape[1]:
            sets = new_parent_sets(
                scorer, _affinity(job.table, scorer, warm[:PILOTS]), plan.candidates(stage)
            )
        tasks = [Task(chain, state) for chain, state in enumerate(states)]
        states = job.map(f"chains-{stage}", partial(advance, problem, plan, sets, end), tasks, stamp=str(end))
        if not options.iterations and _may_stop(states, plan, stage):
            break
    return states


def _report(estimate: Estimate, table: Table, arcs: pd.DataFrame) -> None:
    """Say how well the chains agree."""
    chains, iterations = estimate.info["chains"], estimate.info["iterations"]
    if chains == 1:
        estimate.notes.append(
            f"One chain kept {iterations:,} DAGs. It takes two or more to check convergence."
        )
        return
    ranges = (arcs["highest"] - arcs["lowest"])[arcs["highest"] > 0.5]
    estimate.info["agreement"] = float((ranges <= 0.1).mean()) if len(ranges) else 1.0
    estimate.info["rhat"] = float(np.max(arcs["rhat"].to_numpy(), initial=1))
    estimate.info["mc_error"] = error = float(np.max(arcs["mc_error"].to_numpy(), initial=0))
    estimate.notes.append(
        f"{chains} chains kept {iterations:,} DAGs each. The largest R-hat is {estimate.info['rhat']:.3f}, "
        f"and the largest Monte Carlo error of a probability is {error:.3f}."
    )
    if error > DOUBTFUL:
        worst = arcs.loc[arcs["mc_error"].idxmax()]
        source, target = table.names[[int(worst["source"]), int(worst["target"])]]
        count = int((arcs["mc_error"] > DOUBTFUL).sum())
        estimate.warnings.append(
            f"The chains disagree on {count:,} of {len(arcs):,} arcs visited: the probability of {source!r} "
            f"-> {target!r} runs from {worst['lowest']:.2f} to {worst['highest']:.2f}. `dgm edges --details` "
            "gives each arc's Monte Carlo error, mc_error. To sample for longer, repeat the fit with "
            f"--iterations {8 * iterations}."
        )


def _keep_draws(estimate: Estimate, states: list[Arrays], plan: Plan) -> None:
    """Whole DAGs from all the chains, numbered from 0, for questions that no single arc answers."""
    iterations = int(states[0]["done"])
    thinning = plan.thinning(iterations)
    each = len(range(0, iterations, thinning))
    rows = [state["draws"] // [thinning, 1, 1] + [chain * each, 0, 0] for chain, state in enumerate(states)]
    estimate.tables["_dags"] = pd.DataFrame(
        np.concatenate(rows), columns=["draw", "source", "target"], dtype=np.int32
    )
    estimate.info["draws"] = each * len(states)


def _weigh_the_rest(table: Table, edges: pd.DataFrame, dag: Dag) -> None:
    """The chains average linear regressions alone. Any other is given the target's parents in `dag`."""
    rest = edges["weight"].isna() | (table.kinds[edges["target"]] != "continuous")
    arcs, parents = edges.loc[rest, ["source", "target"]].to_numpy(), parent_sets(table.p, dag.arcs())
    weight, error = coefficients(table, arcs, [parents[target] for target in arcs[:, 1]]).T
    edges.loc[rest, ["weight", "lower", "upper"]] = weight[:, None] + np.outer(error, [0, -1.96, 1.96])


def check(job: Job, options: DagMcmcOptions) -> None:
    Problem.of(job, options, unit_bytes=0)


def fit(job: Job, options: DagMcmcOptions) -> Estimate:
    table, plan = job.table, Plan.of(job.table)
    problem = Problem.of(job, options, unit_bytes=CHAIN_BYTES * table.p + plan.parent_set_bytes(table.p))
    scorer = problem.scorer(table)
    states = _sample(job, problem, plan, scorer, options)

    arcs = pool(states)
    spreads = table.cached(problem.score).spreads
    arcs[["weight", "lower", "upper"]] *= (spreads[arcs["source"]] / spreads[arcs["target"]])[:, None]
    arcs["selected"] = consensus(arcs, scorer, job.knowledge)
    kept = arcs[arcs["selected"] | (arcs["probability"] >= SMALLEST_PROBABILITY)]
    edges = edge_table(directed=True, **{str(name): cells.to_numpy() for name, cells in kept.items()})
    dag = Dag.of(scorer, arcs.loc[arcs["selected"], ["source", "target"]].to_numpy())
    _weigh_the_rest(table, edges, dag)
    estimate = describe(table, problem, scorer, dag, in_data_units(table, edges))
    estimate.has_probabilities = True
    _keep_draws(estimate, states, plan)

    bests = [Dag.of(scorer, copy_arcs(state, len(plan.betas))) for state in states]
    best = max(bests, key=lambda each: each.scores.sum())
    estimate.tables["best_dag"] = pd.DataFrame(table.names[best.arcs()], columns=["source", "target"])
    estimate.tables["chains"] = pd.DataFrame(
        {
            "chain": range(len(states)),
            "mean_arcs": [state["sums"][:, VISITS].sum() / state["done"] for state in states],
            "shortfall": [round(best.scores.sum() - each.scores.sum(), 6) for each in bests],
        }
    )
    estimate.info |= {
        "best_log_score": float(data_scores(table, problem, scorer, best).sum()),
        "chains": options.chains,
        "iterations": int(states[0]["done"]),
    }
    _report(estimate, table, arcs)
    return estimate
