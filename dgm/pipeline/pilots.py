"""First looks at the graph, for the stages of preparation that need one."""

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.methods.registry import METHODS
from dgm.model.dataset import Dataset
from dgm.model.estimate import Estimate
from dgm.model.knowledge import Knowledge
from dgm.pipeline.versions import PILOTS
from dgm.prepare.rewriting import shareable


def fit_pilot(job: Job, name: str, table: Table, method: str) -> Estimate:
    """With the method's default options, and no prior knowledge."""
    assert method in PILOTS, "a run records the versions of these alone"
    pilot = job.within(name, dataset=Dataset.of(shareable(job, table, name)), knowledge=Knowledge())
    return METHODS[method].fit(pilot, METHODS[method].options())
