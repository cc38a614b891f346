"""Command-line flags, generated from options dataclasses."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from typing import Any

import click

from dgm.options import FILE, Spec, flag, specs

_PLACEHOLDERS = {
    click.Choice: "NAME",
    click.types.IntParamType: "N",
    click.types.FloatParamType: "NUMBER",
    click.types.BoolParamType: "",
}
_COLUMN_PLACEHOLDERS = {
    **dict.fromkeys(("columns", "drop", "continuous", "categorical", "covariates"), "NAMES"),
    **dict.fromkeys(("subject", "time", "groups"), "COLUMN"),
}


def _placeholder(name: str, spec: Spec) -> str:
    otherwise = "FILE" if spec.type is FILE else _COLUMN_PLACEHOLDERS.get(name, "VALUE")
    return next((word for kind, word in _PLACEHOLDERS.items() if isinstance(spec.type, kind)), otherwise)


def flags(
    *groups: type, shown: Container[str] | None = None, only: Container[str] | None = None
) -> Callable[[Any], Any]:
    """Give a command one flag per option, or `only` for some. Values stay text, or None, for the library.

    If only some are `shown` in the help, `write_sections` can list the rest.
    """
    options = {
        name: (spec, getattr(group, name))
        for group in groups
        for name, spec in specs(group).items()
        if only is None or name in only
    }

    def decorate(command: Any) -> Any:
        for name, (spec, default) in reversed(options.items()):
            command = click.option(
                flag(name),
                is_flag=spec.type is click.BOOL,
                multiple=spec.many,
                default=None,
                metavar=_placeholder(name, spec) or None,
                callback=lambda ctx, param, value: None if value == () else value,
                help=spec.described(default),
                hidden=shown is not None and name not in shown,
            )(command)
        return command

    return decorate


def write_sections(
    formatter: click.HelpFormatter, title: str, groups: Mapping[str, type], but: Container[str] = ()
) -> None:
    """List hidden flags, under a `title` that is filled in with the names of the groups that share them."""
    users = defaultdict(list)
    for user, group in groups.items():
        for name, spec in specs(group).items():
            if name not in but:
                row = f"{flag(name)} {_placeholder(name, spec)}", spec.described(getattr(group, name))
                users[row].append(user)
    sections = defaultdict(list)
    for row, names in users.items():
        sections[" or ".join(names)].append(row)
    for heading, rows in sections.items():
        with formatter.section(title.format(heading)):
            formatter.write_dl(rows)
