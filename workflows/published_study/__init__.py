"""The simulation study of the quasi-Bayesian method (Atchadé, arXiv 1512.07934), on stand-in designs."""
