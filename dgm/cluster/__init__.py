"""Running a fit as Slurm jobs."""
