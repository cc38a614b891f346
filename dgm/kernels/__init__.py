"""Numba's settings, and the numerical routines that several layers share. They see arrays only."""
