"""What dgm raises and warns of, and the log that carries its messages."""

import logging
from collections.abc import Iterable
from functools import cache

from dgm.spelling import spelled

log = logging.getLogger("dgm")


def _spell(record: logging.LogRecord) -> bool:
    record.msg, record.args = spelled(record.getMessage()), ()
    return True


log.addFilter(_spell)


@cache
def say_once(message: str) -> None:
    log.warning(message)


class _Spelled(Exception):
    def __str__(self) -> str:
        return spelled(super().__str__())


class InputError(_Spelled, ValueError):
    """Bad data or usage. The message names the cause and the remedy; the command exits with 2."""


class RunError(_Spelled, RuntimeError):
    """The work failed for a reason outside the input; the command exits with 1."""


class DgmWarning(_Spelled, UserWarning):
    """The result stands, but the user should know this before trusting it."""


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote the first few names, for a message that stays short at any p."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more
