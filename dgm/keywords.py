"""The options as typed keywords, for editors and type checkers. None means the default.

Each is declared, with its default and its help, in an options dataclass. A test keeps the two in step.
"""

import inspect
import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypedDict, TypeVar, get_args

from dgm.options import specs
from dgm.spelling import in_keywords

F = TypeVar("F", bound=Callable[..., Any])

File = str | os.PathLike[str]
Names = str | Iterable[str]


class ReadKeywords(TypedDict, total=False):
    as_is: bool | None
    columns: Names | None
    drop: Names | None
    continuous: Names | None
    categorical: Names | None
    levels: Names | None
    missing: str | float | Iterable[str | float] | None
    not_missing: str | float | Iterable[str | float] | None
    zero: Names | None
    transpose: bool | None
    sample_sheet: File | Any | None
    layer: str | None
    most_variable: int | None
    labels: File | Any | None
    header: int | None
    sheet: str | None
    decimal: Literal["point", "comma"] | None
    percent: Literal["fraction", "whole"] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    encoding: str | None
    covariance: int | None


class FitKeywords(ReadKeywords, total=False):
    transform: Literal["auto", "rank", "none"] | None
    discretise: int | None
    covariates: Names | None
    subject: str | None
    time: str | None
    groups: str | None
    lags: int | None
    remove_factors: int | Literal["auto"] | None
    bootstrap: int | None
    knowledge: File | Any | None
    regulators: File | Iterable[str] | None
    targets: File | Iterable[str] | None
    # quasi-bayes
    gamma0: float | None
    rho: float | Literal["learned", "theory"] | None
    diagonal: File | Any | None
    start: Literal["lasso", "empty"] | None
    sampler: Literal["collapsed", "moreau-yosida"] | None
    iterations: int | None
    chains: int | None
    rule: Literal["mean", "and", "or"] | None
    u: float | None
    slab: float | None
    trace: Names | None
    # lasso
    penalty: float | None
    selection: Literal["ebic", "cv", "stars"] | None
    ebic_gamma: float | None
    folds: int | None
    subsamples: int | None
    instability: float | None
    # glasso
    l1_ratio: float | None
    penalize_diagonal: bool | None
    penalty_factors: File | Any | None
    tolerance: float | None
    # shrinkage
    local_fdr: float | None
    # inverse
    fdr: float | None
    # pc
    test: str | Callable[..., Any] | None
    degrees: Literal["observed", "all"] | None
    rows_per_cell: float | None
    alpha: float | None
    max_depth: int | None
    variant: Literal["stable", "classic"] | None
    colliders: Literal["max-p", "majority", "conservative", "first"] | None
    # search
    score: Literal["auto", "mixed", "bge", "bdeu", "k2", "bic"] | None
    graph_prior: Literal["sparse", "uniform"] | None
    prior_rows: float | None
    max_parents: int | None
    algorithm: Literal["annealing", "hill-climbing"] | None
    restarts: int | None


class SimulateKeywords(TypedDict, total=False):
    n: int | None
    p: int | None
    graph: Literal["random", "hub", "band", "scale-free", "cluster"] | None
    degree: float | None
    block: int | None
    mean: float | None
    levels: int | None
    rate: float | None
    factors: int | None
    format: Literal["csv", "npy"] | None


def _entries(groups: Iterable[tuple[str, type]]) -> str:
    """For a NumPy-style docstring. Where methods differ in an option's meaning, each has a line."""
    users: dict[str, dict[str, list[str]]] = {}
    for method, group in groups:
        for name, spec in specs(group).items():
            users.setdefault(name, {}).setdefault(spec.described(getattr(group, name)), []).append(method)
    lines = []
    for name, meanings in users.items():
        lines.append(name)
        for text, methods in meanings.items():
            lines.append(f"    With {', '.join(methods)}: {text}" if any(methods) else f"    {text}")
    return in_keywords("\n".join(lines))


def spelled_out(*common: type, **by_method: type) -> Callable[[F], F]:
    """Show a function's `**options: Unpack[...]` one by one in its signature and its docstring.

    Type checkers read the annotation, but `help` and a notebook's completion do not.
    """
    entries = _entries([*(("", group) for group in common), *by_method.items()])
    section = f"Other Parameters\n----------------\n{entries}"

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        types = get_args(options.annotation)[0].__annotations__
        own += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in types.items()
        ]
        function.__signature__ = signature.replace(parameters=own)
        head, title, tail = (inspect.getdoc(function) or "").partition("Examples\n")
        function.__doc__ = f"{head.rstrip()}\n\n{section}\n\n{title}{tail}"
        return function

    return decorate
