"""Bayesian networks: parameters, files, sampling and inference."""
