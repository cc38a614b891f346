# A typical Slurm site: dgm submit data.csv --out run --cluster slurm.yaml
# Try it first:          dgm submit --check --out FOLDER --cluster slurm.yaml
jobqueue:
  slurm:
    cores: 16                 # per job
    memory: 32GB              # per job
    walltime: "04:00:00"      # a job that runs out of time is replaced, so short ones are fine
    # queue: compute          # the partition; `sinfo` lists them
    # account: my-project
    # interface: ib0          # the network between nodes; by default that of each node's name
    # job-script-prologue:    # shell lines that run first in every job
    #   - module load python

dgm:
  workers: 8                  # jobs at a time; --workers overrides it
  driver-walltime: "24:00:00" # the job that hands out the work
