"""All that dgm knows of Slurm: its commands and their failures, and why its jobs wait and end."""
