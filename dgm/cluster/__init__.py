"""The same fit as Slurm jobs."""
