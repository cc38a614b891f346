"""Methods that score DAGs, and the DAG, candidates and prior that they share."""
