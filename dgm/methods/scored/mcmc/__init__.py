"""A posterior over DAGs."""
