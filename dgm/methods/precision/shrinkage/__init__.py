"""Partial correlations from a shrunk, plain or pseudo-inverse."""
