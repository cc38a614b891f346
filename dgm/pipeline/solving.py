"""From a job to its result."""

from collections.abc import Callable

from dgm.engine.job import Job
from dgm.engine.resources import serial_blas
from dgm.methods.registry import METHODS
from dgm.model.labels import common_labels
from dgm.pipeline.checks import check_method, check_roles
from dgm.pipeline.settings import Settings
from dgm.pipeline.stages import Fitted, run_stages
from dgm.pipeline.training import training_of
from dgm.results.result import Result


def check(job: Job, settings: Settings) -> None:
    """What `solve` refuses before it begins to prepare the table."""
    preparation, method = settings.preparation, METHODS[settings.method]
    if preparation.groups is not None:
        from dgm.pipeline.groups import check_groups

        check_groups(job, preparation, method, settings.options)
    else:
        dataset = check_roles(job.table, job.knowledge, preparation, method)
        check_method(job, dataset, preparation, method, settings.options)


def solve(job: Job, settings: Settings) -> Result:
    """Run the stages from the top. Whatever `job.folder` holds of their work is read back."""
    run: Callable[..., Fitted] = run_stages
    if settings.preparation.groups is not None:
        from dgm.pipeline.groups import run_groups

        run = run_groups
    with serial_blas(), job.progress.shown():
        fitted = run(job, settings.preparation, METHODS[settings.method], settings.options)
        estimate = fitted.estimate
        training = None if estimate.dag is None else training_of(job, settings.preparation, fitted)
        result = Result.build(estimate, fitted.dataset.table, settings.described(), training)
    result.n += estimate.info.get("factors", 0)  # each factor took a row's degree of freedom
    result.common_labels = common_labels(job.table, set(result.names))
    return result
