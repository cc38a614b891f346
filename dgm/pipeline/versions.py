"""The version of everything that a fit computes besides its method, whose own is in the registry.

Raise one when a change alters what its stage computes or commits. Work that was saved under another
version is then never continued. Once between two releases is enough.
"""

from dgm.methods.registry import METHODS

STAGES = {
    "reading": 2,
    "rows": 2,
    "derived": 2,
    "columns": 2,
    "lags": 2,
    "adjustment": 2,
    "factors": 2,
    "groups": 1,
    "bootstrap": 2,
}
PILOTS = ("quasi-bayes", "search")  # what preparation may fit


def stage_versions() -> dict[str, int]:
    return STAGES | {f"{name} pilot": METHODS[name].version for name in PILOTS}
