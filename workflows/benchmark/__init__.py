"""dgm and its peers, side by side: `python -m workflows.benchmark --help`."""
