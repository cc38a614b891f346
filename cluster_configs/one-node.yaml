# One large node. A single job does everything on threads, with one copy of the data and no network.
jobqueue:
  slurm:
    cores: 64
    memory: 240GB
    walltime: "12:00:00"      # if the time runs out, another job carries on
    # queue: bigmem

dgm:
  mode: array
  workers: 1
