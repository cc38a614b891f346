"""The faults of a real site, as shell wrappers around the real Slurm commands. Jobs inherit them."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

TIMEOUT = "Socket timed out on send/recv operation"

# Every third call times out, and every other one of those has taken effect.
BUSY = f"""
[[ $* == *--test-only* ]] && calls=$0.trials || calls=$0.calls
count=$(flock "$calls" sh -c 'echo >> "$0" && wc -l < "$0"' "$calls")
if (( (count + ${{OFFSET:-0}}) % 3 == 0 )); then
    (( count % 2 )) && real "$@" > /dev/null
    echo "error: {TIMEOUT}" >&2
    exit 1
fi
"""

# The jobs are on the cluster `far`, and commands that do not name it see an empty one.
FAR_SBATCH = 'id=$(real "${@/#--clusters=*/--parsable}") && echo "$id;far"; exit'
FAR = """
[[ $1 == --clusters=far ]] || exit 0
shift
[[ $0 == *squeue ]] && echo "CLUSTER: far"
"""


def refusing(condition: str, reason: str) -> str:
    """An sbatch that refuses jobs as Slurm's accounting does. The shell `condition` can read $script."""
    return f"""
script=$(cat)
if {condition}; then
    echo "sbatch: error: {reason}" >&2
    echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" \\
        "(job submit limit, user's size and/or time limits)" >&2
    exit 1
fi
real "$@" <<< "$script"
exit
"""


@contextmanager
def wrapped(folder: Path, **bodies: str) -> Iterator[None]:
    """Put a script before each named command. Unless its body exits, the real command then runs.

    A body can call that as `real`. The arguments of each call that succeeds are added to FOLDER/NAME.log.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name, body in bodies.items():
        real = f'real() {{ {shlex.quote(shutil.which(name) or name)} "$@" && echo "$*" >> "$0.log"; }}'
        (folder / name).write_text(f'#!/usr/bin/env bash\n{real}\n{body}\nreal "$@"\n')
        (folder / name).chmod(0o755)
    with patch.dict(os.environ, PATH=f"{folder}{os.pathsep}{os.environ['PATH']}"):
        yield
