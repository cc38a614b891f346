"""Run a command and record what it used: `launch.py REPORT.json SECONDS COMMAND...`.

A child's peak memory starts from its parent's, so the parent has to be as small as this script.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    report, limit, *command = sys.argv[1:]
    start = time.perf_counter()
    child = subprocess.Popen(command, start_new_session=True)

    def stop(*_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    for cause in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(cause, stop)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    status = child.wait()
    wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    used = {"status": status, "cpu": usage.ru_utime + usage.ru_stime, "wall": wall, "bytes": memory}
    Path(report).write_text(json.dumps(used))
