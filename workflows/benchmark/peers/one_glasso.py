"""scikit-learn's side of one_glasso.R, with the same arguments."""

import sys
import time

import numpy as np
from sklearn.covariance import graphical_lasso

_, data, penalty, out = sys.argv[1:]
correlation = np.corrcoef(np.loadtxt(data, delimiter=",", skiprows=1), rowvar=False)
start = time.process_time()
_, precision = graphical_lasso(correlation, float(penalty), enet_tol=1e-8)  # the default does not converge
print(time.process_time() - start)
precision.tofile(out)
