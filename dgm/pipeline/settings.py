"""The settings of a fit, checked."""

import os
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from dgm.data.options import AsIs, ReadOptions
from dgm.data.sources import open_table
from dgm.data.table import Table
from dgm.engine.executors import Executor
from dgm.engine.fingerprint import Fingerprint
from dgm.engine.job import Job
from dgm.engine.progress import Progress
from dgm.errors import InputError
from dgm.methods.registry import METHODS
from dgm.model.dataset import Dataset
from dgm.model.knowledge import Knowledge
from dgm.model.statements import read_knowledge
from dgm.options import choice, convert, flag, parse, specs
from dgm.pipeline.versions import stage_versions
from dgm.prepare.options import PrepareOptions
from dgm.spelling import either

CUTS = ("fdr", "threshold", "top")  # these apply to a finished fit
AS_IS = {"transform": "none", "remove_factors": 0}  # what --as-is implies, unless they are given
ROLES = ("subject", "time", "groups", "covariates")  # the options that name columns about the rows


@dataclass(frozen=True)
class Settings:
    """Everything besides the data that decides the result."""

    method: str
    seed: int
    reading: ReadOptions
    preparation: PrepareOptions
    options: Any
    given: dict[str, Any]  # the options that the user set, checked
    source: str | None  # the data's path, as it was typed

    @classmethod
    def parse(cls, data: Any, method: str, seed: int, options: dict[str, Any]) -> "Settings":
        method = convert("method", choice(*METHODS), method)
        groups = (ReadOptions, PrepareOptions, METHODS[method].options)
        known = [name for group in groups for name in specs(group)]
        options = {name: value for name, value in options.items() if value is not None}
        if unknown := [name for name in options if name not in known]:
            raise InputError(_not_taken(method, unknown, known))
        implied = AS_IS if parse(AsIs, options).as_is else {}
        parsed: list[Any] = [parse(group, implied | options) for group in groups]
        reading, preparation, own = parsed
        given = {name: getattr(group, name) for group in parsed for name in specs(group) if name in options}
        source = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        seed = convert("seed", click.IntRange(min=0), seed)
        return cls(method, seed, reading, preparation, own, given, source)

    def read(self, data: Any, store: Path | None = None) -> Table:
        named = {role: self.given[role] for role in ROLES if role in self.given}
        roles = {role: (names,) if isinstance(names, str) else names for role, names in named.items()}
        return open_table(data, self.reading, store, roles)

    def fingerprint(self, table: Table | None) -> Fingerprint:
        """How the data was read is left out, since its digest covers that. No table leaves that empty."""
        digest, version = table.digest if table else "", METHODS[self.method].version
        own = Fingerprint.of(
            digest, version, self.preparation, self.options, method=self.method, seed=self.seed
        )
        annotations = table.annotations.digest if table and table.annotations else None
        return replace(own, stages=stage_versions(), annotations=annotations)

    def described(self) -> dict[str, Any]:
        """As JSON, for the result to show. An object given in place of a file appears as its type."""
        options = {name: _plain(value) for name, value in self.given.items()}
        return {"method": self.method, "seed": self.seed, "data": self.source, "options": options}

    def knowledge(self, table: Table) -> Knowledge:
        given = self.preparation
        return read_knowledge(given.knowledge, table, given.regulators, given.targets)

    def job(self, table: Table, executor: Executor, folder: Path | None, progress: Progress) -> Job:
        return Job(Dataset.of(table), self.seed, self.knowledge(table), executor, folder, progress)


def _not_taken(method: str, names: list[str], known: list[str]) -> str:
    refusal = f"The method {method} does not take {', '.join(map(flag, names))}."
    if (name := names[0]) in CUTS:
        how = either(f"`dgm edges RUN --{name} VALUE`", f"`result.edges({name}=...)`")
        return f"{refusal} Fit without it, and then select the edges with {how}."
    own = f"Its own options are {', '.join(map(flag, specs(METHODS[method].options)))}."
    if takers := [other for other in METHODS if set(names) <= set(specs(METHODS[other].options))]:
        return f"{refusal} {own} Use --method {' or '.join(takers)}."
    if close := get_close_matches(name, [*known, "method", "seed", "workers", "out"], 1):
        return f"{refusal} Did you mean {flag(close[0])}?"
    return f"{refusal} {own} {either('`dgm fit --help`', '`help(dgm.fit)`')} lists all options."


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float) else f"<{type(value).__name__}>"
