"""Data from a known graph, and accuracy against it."""
