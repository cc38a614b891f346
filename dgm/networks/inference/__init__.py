"""Posterior distributions given evidence: exact where that is possible, and otherwise by sampling."""
