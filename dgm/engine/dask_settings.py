"""Dask's configuration on the clusters that dgm starts."""

SCHEDULER_SETTINGS: dict[str, object] = {
    # The dashboard has no login, so it serves the plots and not the pages of logs and call stacks.
    "distributed.scheduler.http.routes": ["distributed.http.statics"],
    # A lost worker counts against every unit that it held, so dgm judges for itself when to give up.
    "distributed.scheduler.allowed-failures": 1_000_000,
    # Sites set these for notebooks. They would end a run that works between rounds, or waits in the queue.
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    # A round with few units starts on the workers that hold its data, and the others have to steal theirs.
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.scheduler.active-memory-manager.start": False,  # it would drop their copies of the data
}

WORKER_SETTINGS: dict[str, object] = {
    "distributed.worker.http.routes": [],
    # Dask's watch on itself takes 3% of a core in every process.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
}


def as_variables(settings: dict[str, object]) -> dict[str, str]:
    """The environment that gives another process these settings."""
    return {
        "DASK_" + name.upper().replace(".", "__").replace("-", "_"): str(value)
        for name, value in settings.items()
    }
