"""A fit on Slurm from data to graph, and the means to try it, and to break it, on one machine."""
