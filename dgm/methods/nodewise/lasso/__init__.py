"""Neighbourhood selection by the lasso and the scaled lasso."""
