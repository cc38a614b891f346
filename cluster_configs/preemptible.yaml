# A queue whose jobs can be stopped at any moment. Array tasks share only files, so losing
# one loses nothing but the seconds since its last checkpoint.
jobqueue:
  slurm:
    queue: preemptible        # your site's name for it
    cores: 4                  # small, short jobs fit into more gaps
    memory: 8GB
    walltime: "01:00:00"
    job-extra-directives:
      - --requeue

dgm:
  mode: array
  workers: 100
