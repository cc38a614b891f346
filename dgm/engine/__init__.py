"""Units of work: dispatching them on a Dask bag, committing and resuming them."""
