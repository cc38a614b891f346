"""Which dgm this is. Every process that works on a run must have the same."""

import hashlib
import socket
from functools import cache
from pathlib import Path

import dgm
from dgm.errors import InputError


@cache
def installed_code() -> str:
    """The version and a digest of the source, since two checkouts can share a version."""
    digest = hashlib.sha256()
    for path in sorted(Path(dgm.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{dgm.__version__} ({digest.hexdigest()[:8]})"


def require_code(code: str) -> None:
    if code != installed_code():
        raise InputError(
            f"The node {socket.gethostname()} has dgm {installed_code()}, and the work came from "
            f"dgm {code}. Give both the same installation, and repeat the command."
        )
