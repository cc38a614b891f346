"""The stage that leaves every column complete, and on a scale that suits its family."""

from dataclasses import replace

from dgm.model.dataset import Dataset
from dgm.prepare.columns.completion import complete
from dgm.prepare.columns.discretise import discretise
from dgm.prepare.columns.margins import reshape
from dgm.prepare.context import Context


def model_columns(context: Context, dataset: Dataset) -> Dataset:
    table = dataset.nodes
    if levels := context.options.discretise:
        table = discretise(context.job, table, levels, context.account)
    table, ties = reshape(context, table, dataset.covariates)
    return replace(dataset, nodes=complete(context, table, ties, dataset.covariates))
