"""The default sampler: coefficients are integrated out, and chains move among sets of neighbours."""
