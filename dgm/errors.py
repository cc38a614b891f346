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
    """The data or an option cannot be used. The message names the cause and a remedy."""


class RunError(_Spelled, RuntimeError):
    """The work failed for a reason other than its input, such as a full disk."""


class DgmWarning(_Spelled, UserWarning):
    """There is a result, but you should know this before you trust it."""


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote the first few names, for a message that stays short at any p."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more
