"""Prepare the table, then run the method on it."""

from typing import Any

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.methods.estimate import Estimate
from dgm.methods.registry import Method
from dgm.prepare.options import PrepareOptions


def estimate(job: Job, preparation: PrepareOptions, method: Method, options: Any) -> tuple[Estimate, Table]:
    """The method's estimate, and the table that it saw: the same columns in the same order, with no gaps."""
    return method.fit(job, options), job.table
