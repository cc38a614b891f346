"""A job script's command: `python -m dgm.cluster driver RUN [PREDECESSOR]`, or `task RUN`."""

import logging
import signal
import sys

from dgm.cluster.driver import drive, work
from dgm.cluster.jobs import Jobs
from dgm.cluster.order import Order
from dgm.engine.run import Run
from dgm.errors import InputError, RunError, log


def main(role: str, path: str, predecessor: str | None = None) -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Slurm's notice: time to remove the keys
    try:
        jobs = Jobs(Run.existing(path))
        if (order := Order.load(jobs)) is None:
            log.info("The run has been cancelled.")
        elif role == "driver":
            drive(jobs, order, predecessor)
        else:
            work(jobs, order)
    except (InputError, RunError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped by Slurm.")


if __name__ == "__main__":
    main(*sys.argv[1:])
