"""The best-scoring DAG."""
