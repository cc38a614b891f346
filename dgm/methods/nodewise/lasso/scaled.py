"""The scaled lasso (Sun and Zhang, 2012), which sets each node's penalty by that node's own noise.

A node minimises RSS / (2 n sigma) + sigma / 2 + penalty |b|_1 over b and sigma. That is the point of
its lasso path where the lasso's penalty is `penalty` times the residual standard deviation.
"""

from dgm.engine.job import Job
from dgm.methods.nodewise.lasso import method
from dgm.methods.nodewise.lasso.options import LassoOptions
from dgm.model.estimate import Estimate


def fit(job: Job, options: LassoOptions) -> Estimate:
    return method.fit(job, options, scaled=True)
