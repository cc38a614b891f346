"""The methods, by name. Only the one that is used gets imported."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dgm.methods.constraint.options import PcOptions
from dgm.methods.nodewise.lasso.options import LassoOptions
from dgm.methods.nodewise.quasi_bayes.options import QuasiBayesOptions
from dgm.methods.precision.glasso.options import GlassoOptions
from dgm.methods.precision.shrinkage.options import InverseOptions, ShrinkageOptions
from dgm.methods.scored.mcmc.options import DagMcmcOptions
from dgm.methods.scored.search.options import SearchOptions

if TYPE_CHECKING:
    from dgm.data.table import Column
    from dgm.engine.job import Job
    from dgm.model.estimate import Estimate


@dataclass(frozen=True)
class Method:
    module: str  # below dgm.methods; defines `fit(job, options) -> Estimate`
    options: type
    directed: bool = False  # if not, the table holds only continuous, binary and `modelled` columns
    posterior: bool = False  # if not, edge confidence can come from the bootstrap
    groups: bool = False  # it can compare groups of rows
    factors: bool = False  # hidden factors are learned by default
    logistic: bool = False  # binary columns are logistic nodes, not Gaussian ones
    families: str | None = None  # a module below dgm whose `has_family(column)` may admit more kinds
    version: int = 1  # raise it when units' results change, so that old ones are not resumed

    def check(self, job: "Job", options: Any) -> None:
        """Let the module's `check`, if it has one, refuse options before the table is prepared."""
        if check := getattr(import_module(f"dgm.methods.{self.module}"), "check", None):
            check(job, options)

    def fit(self, job: "Job", options: Any) -> "Estimate":
        return import_module(f"dgm.methods.{self.module}").fit(job, options)

    def refit(self, job: "Job", options: Any, info: dict[str, Any]) -> "Estimate":
        """Fit a bootstrap resample. A module's own `refit` may keep what the first fit chose, in `info`."""
        own = getattr(import_module(f"dgm.methods.{self.module}"), "refit", None)
        return own(job, options, info) if own else self.fit(job, options)

    def modelled(self, column: "Column") -> bool:
        """Whether an undirected method can take this column as its levels, rather than as numbers."""
        return bool(self.families and import_module(f"dgm.{self.families}").has_family(column))


METHODS = {
    "quasi-bayes": Method(
        "nodewise.quasi_bayes.method",
        QuasiBayesOptions,
        posterior=True,
        groups=True,
        factors=True,
        logistic=True,
        families="model.families",
        version=2,
    ),
    "lasso": Method("nodewise.lasso.method", LassoOptions, logistic=True, version=2),
    "scaled-lasso": Method("nodewise.lasso.scaled", LassoOptions, version=2),
    "glasso": Method("precision.glasso.method", GlassoOptions, version=2),
    "shrinkage": Method("precision.shrinkage.method", ShrinkageOptions, version=2),
    "inverse": Method("precision.shrinkage.inverse", InverseOptions),
    "pc": Method("constraint.method", PcOptions, directed=True, version=2),
    "search": Method("scored.search.method", SearchOptions, directed=True, version=2),
    "dag-mcmc": Method("scored.mcmc.method", DagMcmcOptions, directed=True, posterior=True, version=2),
}
