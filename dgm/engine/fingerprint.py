"""What a run's units were computed from, so that two runs are never mixed."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from dgm.options import FILE, flag, specs


def file_contents(path: Path) -> str:
    with path.open("rb") as file:
        return f"<contents {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}>"


def _contents(value: Any) -> str:
    """Identify an option's file by its bytes, or the object given in its place by its value."""
    if isinstance(value, str | os.PathLike) and Path(value).expanduser().is_file():
        return file_contents(Path(value).expanduser())
    from dask.base import tokenize

    return f"<contents {tokenize(value)[:16]}>"


def _shown(value: Any) -> str:
    return "unset" if value in (None, []) else str(value)


@dataclass(frozen=True)
class Fingerprint:
    """A field that is added needs a default, which stands for the runs that were stored without it."""

    data: str  # the table's digest
    version: int  # of the method's algorithm
    settings: dict[str, Any]  # these must stay as they are
    extents: dict[str, int | None]  # these may grow; None leaves the choice to the method
    chosen: list[str] = field(default_factory=list)  # the options that are not at their defaults
    stages: dict[str, int] = field(default_factory=dict)  # the versions of all else that is computed
    annotations: str | None = None  # the digest of the columns about the rows

    @classmethod
    def of(cls, data: str, version: int, *groups: Any, **settings: Any) -> "Fingerprint":
        """From options dataclasses and further settings."""
        extents: dict[str, int | None] = {}
        chosen = []
        for group in groups:
            for name, spec in specs(group).items():
                value = getattr(group, name)
                if callable(value) or (spec.type is FILE and value is not None):
                    value = _contents(value)
                (extents if spec.extends else settings)[name] = value
                if value != getattr(type(group), name):
                    chosen.append(name)
        return cls(data, version, json.loads(json.dumps(settings, default=str)), extents, chosen)

    @classmethod
    def stored(cls, record: Mapping[str, Any]) -> "Fingerprint":
        return cls(**{item.name: record[item.name] for item in fields(cls) if item.name in record})

    def has_data_of(self, before: "Fingerprint") -> bool:
        return self.data == before.data and before.annotations in (None, self.annotations)

    def has_arithmetic_of(self, before: "Fingerprint") -> bool:
        same_method = self.settings["method"] == before.settings["method"]
        return self.stages == before.stages and (self.version == before.version or not same_method)

    def conflicts(
        self, before: "Fingerprint", reached: Mapping[str, int] | None, *, checkpoints: bool
    ) -> list[str]:
        """What differs in the data or settings of `before`. If it finished, its extents are `reached`."""
        if not self.has_data_of(before):
            return ["it was made from other data, or from the same file read with other options"]
        if self.settings["method"] != before.settings["method"]:
            return [f"its --method is {before.settings['method']}"]
        return [*self._changed(before), *self._shrunk(before, reached, checkpoints)]

    def _changed(self, before: "Fingerprint") -> Iterator[str]:
        for name, value in self.settings.items():
            known = name in before.settings or name in self.chosen  # else the option is newer than the run
            if known and value != (old := before.settings.get(name)):
                yield f"its {flag(name)} is {_shown(old)}, not {_shown(value)}"

    def _shrunk(
        self, before: "Fingerprint", reached: Mapping[str, int] | None, checkpoints: bool
    ) -> Iterator[str]:
        """An extent may fall only where that costs no result and no checkpoint."""
        for name, value in self.extents.items():
            old = before.extents.get(name)
            least = old or (reached or {}).get(name, 0)
            costly = checkpoints if value is None else value < least and (checkpoints or reached is not None)
            if value != old and costly:
                yield f"it has reached {flag(name)} {least}, which can only be repeated or raised"
