"""Positions for a graph's nodes, in units of about one edge. No randomness is left to the caller."""
