"""A job script's command: `python -m dgm.cluster driver RUN ID [PREDECESSOR]`, or `task RUN ID`."""

import gc
import logging
import signal
import sys

from dgm.errors import InputError, RunError, log
from dgm.spelling import as_flags

# Imports and a wide table's columns make many objects and little garbage, so collections are made rare.
YOUNG_OBJECTS = 50_000


def main(role: str, path: str, id: str = "", predecessor: str | None = None) -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    from dgm.cluster import check
    from dgm.cluster.driver import drive, work
    from dgm.cluster.jobs import Jobs
    from dgm.cluster.order import Order
    from dgm.engine.run import Run

    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Slurm's notice: time to remove the keys
    try:
        jobs = Jobs.of(Run.existing(path))
        if jobs is None or jobs.id != id:
            log.info("The run has been submitted again, or moved.")
        elif site := check.ordered(jobs):
            (check.drive if role == "driver" else check.work)(jobs, site)
        elif (order := Order.load(jobs)) is None:
            log.info("The run has been cancelled.")
        elif role == "driver":
            drive(jobs, order, predecessor)
        else:
            work(jobs, order)
    except (InputError, RunError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped by Slurm.")
    finally:
        gc.freeze()  # or Python spends 0.3 s collecting the libraries' objects as it exits


if __name__ == "__main__":
    with as_flags():
        main(*sys.argv[1:])
