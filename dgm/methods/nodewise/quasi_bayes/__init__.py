"""Spike-and-slab neighbourhood regressions, one quasi-posterior per node."""
