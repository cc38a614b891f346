"""Tables with the habits of real data, and a known graph. Like `cases`, it shares no code with dgm."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from workflows.benchmark import cases
from workflows.benchmark.cases import Drawn

Design = Callable[[Generator, int, int], Drawn]
Case = tuple[pd.DataFrame, list[tuple[str, str]]]  # the table and its true edges


def named(x: np.ndarray, truth: np.ndarray | None = None) -> Case:
    pairs = [] if truth is None else np.argwhere(truth)
    return pd.DataFrame(x).add_prefix("v"), [(f"v{i}", f"v{j}") for i, j in pairs]


def standard(design: Design, rng: Generator, p: int, n: int) -> Drawn:
    x, truth = design(rng, p, n)
    return x / x.std(axis=0), truth


def chain(rng: Generator, p: int, n: int, rho: float) -> Drawn:
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x, np.eye(p, k=1)


def cut(x: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Levels 1, 2, ... of standard normal columns, with about these shares."""
    return 1 + np.searchsorted(np.quantile(x, np.cumsum(shares)[:-1]), x)


# Hidden factors. The truth is the graph given the factors.


def factors(rng: Generator, design: Design, p: int, n: int, count: int) -> Case:
    """Strengths fall smoothly, as in expression data, so no gap in the spectrum gives their number."""
    x, truth = standard(design, rng, p, n)
    loadings = rng.standard_normal((count, p)) * 0.8 / np.arange(1, count + 1)[:, None] ** 0.7
    return named(x + rng.standard_normal((n, count)) @ loadings, truth)


def with_modules(rng: Generator, p: int = 500, n: int = 300, count: int = 10) -> tuple[Case, np.ndarray]:
    """One factor for all the columns and one for each module, as with a market and its sectors."""
    x, truth = standard(cases.ggm_random, rng, p, n)
    own, module = rng.standard_normal((n, count)), rng.integers(count, size=p)
    shared = rng.standard_normal((n, 1)) * rng.uniform(0.3, 0.9, p)
    return named(x + shared + own[:, module] * rng.uniform(0.4, 1, p), truth), module


def modules(rng: Generator) -> Case:
    return with_modules(rng)[0]


# Rows that are not independent and alike.


def row_scales(rng: Generator, p: int = 1000, n: int = 250, spread: float = 0.3) -> Case:
    """Some arrays are noisier, and some days wilder, than others."""
    x, truth = standard(cases.ggm_random, rng, p, n)
    return named(x * np.exp(spread * rng.standard_normal((n, 1))), truth)


def repeated_rows(rng: Generator, p: int = 1000, n: int = 200, copies: int = 10) -> Case:
    x = rng.standard_normal((n, p))
    x[-copies:] = x[:copies]
    return named(x)


def drift(rng: Generator, p: int = 30, n: int = 400, rho: float = 0.7) -> Case:
    """Daily series: each row resembles the one before."""
    x, truth = standard(cases.ggm_random, rng, p, n)
    for t in range(1, n):
        x[t] += rho * x[t - 1]
    table, edges = named(x, truth)
    table.insert(0, "date", pd.date_range("2020-01-01", periods=n))
    return table, edges


def subjects(rng: Generator, p: int = 20, people: int = 300, visits: int = 8) -> Case:
    """Repeated measures. People differ in their means; the truth is the graph within a person."""
    x, truth = standard(cases.ggm_random, rng, p, people * visits)
    table, edges = named(x + np.repeat(rng.standard_normal((people, p)), visits, axis=0), truth)
    table.insert(0, "id", np.repeat([f"s{k}" for k in range(people)], visits))
    return table, edges


def heavy_rows(rng: Generator, p: int = 100, n: int = 500) -> Case:
    """A multivariate t with three degrees of freedom."""
    x, truth = standard(cases.ggm_random, rng, p, n)
    return named(x * np.sqrt(3 / rng.chisquare(3, (n, 1))), truth)


def irregular_drift(rng: Generator, p: int = 30, n: int = 600) -> Case:
    """Five days between rows on average, and a memory that differs by column."""
    x, truth = standard(cases.ggm_random, rng, p, n)
    gaps, daily = np.ceil(rng.exponential(5, n)), rng.uniform(0.7, 0.97, p)
    for t in range(1, n):
        x[t] = daily ** gaps[t] * x[t - 1] + np.sqrt(1 - daily ** (2 * gaps[t])) * x[t]
    table, edges = named(x, truth)
    return table.assign(date=pd.Timestamp("2020-01-01") + pd.to_timedelta(gaps.cumsum(), "D")), edges


def undated_drift(rng: Generator) -> Case:
    table, edges = drift(rng)
    return table.drop(columns="date"), edges


def visits(
    rng: Generator, people: int, fewest: int, most: int, rho: float = 0, trend: float = 0, p: int = 20
) -> Case:
    """Monthly visits in no order. People's means have a graph of their own, and all may change alike."""
    person = np.repeat(np.arange(people), rng.integers(fewest, most + 1, people))
    visit = np.arange(len(person)) - np.searchsorted(person, person)
    x, truth = standard(cases.ggm_random, rng, p, len(person))
    for t in np.flatnonzero(visit):
        x[t] = rho * x[t - 1] + np.sqrt(1 - rho**2) * x[t]
    x += standard(cases.ggm_random, rng, p, people)[0][person] + np.outer(visit, rng.normal(0, trend, p))
    table, edges = named(x, truth)
    days = pd.to_timedelta(30 * visit + rng.integers(365, size=people)[person], "D")
    table = table.assign(id=[f"s{k}" for k in person], date=pd.Timestamp("2020-01-01") + days)
    return table.iloc[rng.permutation(len(table))], edges


def with_missing(rng: Generator, case: Callable[[Generator], Case], share: float = 0.1) -> Case:
    table, edges = case(rng)
    numbers = table.select_dtypes(float)
    table[numbers.columns] = numbers.mask(rng.random(numbers.shape) < share)
    return table, edges


# Columns that other columns determine. The truth is the graph of the measured ones.


def total(rng: Generator, p: int = 9, n: int = 500) -> Case:
    table, edges = named(*chain(rng, p, n, 0.6))
    return table.round(3).assign(total=table.sum(axis=1).round(3)), edges


def other_units(rng: Generator, p: int = 6, n: int = 500) -> Case:
    table, edges = named(*chain(rng, p, n, 0.6))
    return table.round(3).assign(v2_lb=(2.2046 * table.v2).round(3)), edges


def proportions(rng: Generator, p: int = 40, n: int = 300) -> Case:
    """Independent amounts, divided by each row's sum."""
    x = np.exp(rng.standard_normal((n, p)) + 1.5 * rng.standard_normal(p))
    return named(x / x.sum(axis=1, keepdims=True))


def linked_proportions(rng: Generator, p: int = 20, n: int = 500) -> Case:
    """Percentages, to two decimals, of amounts whose logarithms have a graph."""
    x, truth = standard(cases.ggm_random, rng, p, n)
    amounts = np.exp(x + rng.standard_normal(p))
    return named((100 * amounts / amounts.sum(axis=1, keepdims=True)).round(2), truth)


# Linear in the values as recorded, which normal scores distort.


def caused(rng: Generator, cause: np.ndarray, effect: float, p: int) -> Case:
    x = np.column_stack([cause, effect * cause[:, None] + rng.standard_normal((len(cause), p))])
    return named(x, np.eye(p + 1)[:, :1] * (np.arange(p + 1) > 0))


def genotype(rng: Generator, p: int = 6, n: int = 1000) -> Case:
    return caused(rng, rng.binomial(2, 0.3, n), 1.5, p)


def skewed_cause(rng: Generator, p: int = 10, n: int = 2000) -> Case:
    return caused(rng, np.exp(rng.standard_normal(n)), 1.0, p)


def age(rng: Generator, p: int = 30, n: int = 1000) -> Case:
    """Fit with `--covariates age`."""
    years = rng.uniform(20, 80, n)
    table, edges = named(np.exp(0.5 * rng.standard_normal((n, p))) + 0.1 * years[:, None])
    return table.assign(age=years), edges


# Coarse views of a Gaussian graph. The truth is that graph.


def items(rng: Generator, p: int, n: int, shares: Sequence[float], design: Design = cases.ggm_random) -> Case:
    x, truth = standard(design, rng, p, n)
    return named(cut(x, shares), truth)


def counts(rng: Generator, p: int, n: int, level: float, depth: float, linked: bool = True) -> Case:
    """Poisson counts of lognormal rates, times a depth that varies by row, as in sequencing."""
    x, truth = standard(cases.ggm_random, rng, p, n) if linked else (np.zeros((n, p)), None)
    rates = x + rng.normal(level, 1, p) + depth * rng.standard_normal((n, 1))
    return named(rng.poisson(np.exp(rates)), truth)


def log_normalised(rng: Generator, p: int = 300, n: int = 2000) -> Case:
    table, edges = counts(rng, p, n, -1.5, 0.7)
    return np.log1p(1e4 * table.div(table.sum(axis=1), axis=0)), edges


def nominal(rng: Generator, p: int = 30, n: int = 1000) -> Case:
    """Five columns of four unordered labels. Each shifts two measurements, in no order."""
    x = rng.standard_normal((n, p))
    labels, edges = {}, []
    for k in range(5):
        level = rng.integers(4, size=n)
        labels[f"c{k}"] = np.array(["north", "east", "south", "west"])[level]
        for j in (2 * k, 2 * k + 1):
            x[:, j] += rng.permutation([-0.6, -0.2, 0.2, 0.6])[level]
            edges.append((f"c{k}", f"v{j}"))
    return named(x)[0].assign(**labels), edges


def two_groups(rng: Generator, p: int = 200, n: int = 400, changed: int = 40) -> Case:
    """Fit with `--groups group`. The truth is the edges that one group has and the other lacks."""
    half = changed // 2
    pairs = rng.permutation(cases.random_pairs(rng, p, p + half))
    weights = cases.signed(rng, len(pairs), 3, 4)
    graphs = [cases.symmetric(p, pairs[own], weights[own]) for own in (slice(p), slice(half, None))]
    diagonal = (1 - min(np.linalg.eigvalsh(graph)[0] for graph in graphs)) * np.eye(p)
    first, second = (cases.gaussian(rng, graph + diagonal, n)[0] for graph in graphs)
    table = named(np.vstack([first, second + rng.normal(0, 0.3, p)]))[0]
    edges = [(f"v{i}", f"v{j}") for i, j in [*pairs[:half], *pairs[p:]]]
    return table.assign(group=np.repeat(["control", "case"], n)), edges


# For the directed methods.


def treatment(rng: Generator, n: int = 5000) -> Case:
    """The sicker are treated more often. Tiers: severity, then treated, then died.

    Setting `treated` to yes rather than no changes the risk of death by -0.17.
    """
    severity = rng.standard_normal(n)
    treated = rng.logistic(size=n) < 1.5 * severity
    died = rng.logistic(size=n) < 1.5 * severity - treated
    words = np.array(["no", "yes"])
    table = pd.DataFrame({"severity": severity, "treated": words[1 * treated], "died": words[1 * died]})
    return table, [("severity", "treated"), ("severity", "died"), ("treated", "died")]


CASES: dict[str, Callable[[Generator], Case]] = {
    "factors-random": partial(factors, design=cases.ggm_random, p=500, n=300, count=20),
    "factors-band": partial(factors, design=cases.ggm_band, p=200, n=400, count=10),
    "factors-hub": partial(factors, design=cases.ggm_hub, p=500, n=250, count=10),
    "factors-small": partial(factors, design=cases.ggm_random, p=100, n=250, count=3),
    "modules": modules,
    "row-scales": row_scales,
    "repeated-rows": repeated_rows,
    "drift": drift,
    "subjects": subjects,
    "heavy-rows": heavy_rows,
    "drift-irregular": irregular_drift,
    "drift-undated": undated_drift,
    "drift-missing": partial(with_missing, case=partial(drift, n=800, rho=0.9)),
    "subjects-uneven": partial(visits, people=200, fewest=1, most=12),
    "subjects-in-time": partial(visits, people=60, fewest=2, most=30, rho=0.7),
    "subjects-missing": partial(with_missing, case=subjects),
    "before-and-after": partial(visits, people=2000, fewest=2, most=2, trend=1),
    "total-missing": partial(with_missing, case=total),
    "linked-proportions": linked_proportions,
    "total": total,
    "other-units": other_units,
    "proportions": proportions,
    "genotype": genotype,
    "skewed-cause": skewed_cause,
    "age": age,
    "likert": partial(items, p=30, n=1000, shares=[0.1, 0.2, 0.3, 0.25, 0.15]),
    "symptoms": partial(items, p=25, n=300, shares=[0.6, 0.25, 0.1, 0.05]),
    "counts": partial(counts, p=200, n=1000, level=1, depth=0.7),
    "counts-null": partial(counts, p=100, n=2000, level=-1, depth=1, linked=False),
    "counts-sparse": partial(counts, p=300, n=2000, level=-1.5, depth=0.7),
    "log-normalised": log_normalised,
    "band-items": partial(items, p=200, n=400, shares=[0.12, 0.23, 0.3, 0.23, 0.12], design=cases.ggm_band),
    "band-missing": partial(with_missing, case=lambda rng: named(*cases.ggm_band(rng, 200, 400)), share=0.3),
    "nominal": nominal,
    "two-groups": two_groups,
    "same-groups": partial(two_groups, changed=0),
    "treatment": treatment,
}


def make(name: str, seed: int) -> Case:
    return CASES[name](np.random.default_rng(seed))


def accuracy(result: Any, truth: list[tuple[str, str]]) -> dict[str, float]:
    """F1 and the false edges of the default cut, and the share of false edges at `--fdr 0.1`."""
    true = set(map(frozenset, truth))
    found, listed = (
        set(map(frozenset, zip(edges.source, edges.target, strict=True)))
        for edges in (result.edges(), result.edges(fdr=0.1))
    )
    return {
        "f1": 2 * len(found & true) / max(len(found) + len(true), 1),
        "false_edges": len(found - true),
        "false_share": len(listed - true) / max(len(listed), 1),
    }
