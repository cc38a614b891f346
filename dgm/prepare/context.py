"""What a stage of preparation is handed besides the dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.model.estimate import Estimate
from dgm.prepare.account import Account
from dgm.prepare.options import PrepareOptions

# A first look at the graph of a table: (a name unique in the job, the table, a method) -> its estimate.
Pilot = Callable[[str, Table, str], Estimate]


@dataclass(frozen=True)
class Context:
    job: Job
    options: PrepareOptions
    pilot: Pilot
    directed: bool  # the method learns arrows, and takes categories as they are
    logistic: bool  # it fits binary nodes by logistic regression
    modelled: Callable[[Column], bool]  # it has a family for this column's levels
    factors: bool = False  # hidden factors are part of its model
    ranked: frozenset[str] = frozenset()  # columns that get normal scores, whatever their shape
    account: Account = field(default_factory=Account)

    @property
    def mends(self) -> bool:
        """Whether rows and columns may be recombined unasked. A network must predict in recorded values."""
        return self.options.automatic and not self.directed and not self.options.discretise

    @property
    def models_counts(self) -> bool:
        """Whether a block of like counts gets a depth for each row."""
        return self.options.transform == "auto" and not self.directed
