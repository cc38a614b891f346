"""What dgm raises and warns of, and the log that carries its messages."""

import logging
from collections.abc import Iterable

log = logging.getLogger("dgm")


class InputError(ValueError):
    """Bad data or usage. The message names the cause and the remedy; the command exits with 2."""


class RunError(RuntimeError):
    """The work failed for a reason outside the input; the command exits with 1."""


class DgmWarning(UserWarning):
    """The result stands, but the user should know this before trusting it."""


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote the first few names, for a message that stays short at any p."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more
