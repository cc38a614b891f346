"""Command-line flags, generated from options dataclasses."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import click

from dgm.options import Spec, flag, specs


def _help(uses: Mapping[str, Spec]) -> str:
    users = defaultdict(list)
    for user, spec in uses.items():
        choices = f" One of: {', '.join(spec.type.choices)}." if isinstance(spec.type, click.Choice) else ""
        users[spec.help + choices].append(user)
    return " ".join(f"[{', '.join(names)}] {text}" if any(names) else text for text, names in users.items())


def flags(*common: type, **by_method: type) -> Callable[[Any], Any]:
    """Give a command one flag per option. Values stay text, or None: the library checks them."""
    uses: dict[str, dict[str, Spec]] = defaultdict(dict)
    for user, options in [*(("", options) for options in common), *by_method.items()]:
        for name, spec in specs(options).items():
            uses[name][user] = spec

    def decorate(command: Any) -> Any:
        for name, users in reversed(uses.items()):
            spec = next(iter(users.values()))
            is_flag = spec.type is click.BOOL
            command = click.option(
                flag(name),
                is_flag=is_flag,
                multiple=spec.many,
                default=None,
                metavar=None if is_flag else "VALUE",
                callback=lambda ctx, param, value: None if value == () else value,
                help=_help(users),
            )(command)
        return command

    return decorate
