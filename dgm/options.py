"""Options are declared once, as dataclass fields, and serve both the command line and Python.

Modules that declare options import nothing heavy, so that `--help` stays quick.
"""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from dgm.errors import InputError
from dgm.spelling import CHOICES

T = TypeVar("T")

COUNT = click.IntRange(min=1)
POSITIVE = click.FloatRange(min=0, min_open=True, max=float("inf"), max_open=True)
FRACTION = click.FloatRange(0, 1, min_open=True, max_open=True)
FILE = click.UNPROCESSED  # a path or, from Python, the object itself


@dataclass(frozen=True)
class Spec:
    """How an option is parsed and described."""

    type: click.ParamType
    help: str
    many: bool = False  # repeatable; the value is a tuple
    extends: bool = False  # a larger value continues a run instead of starting another

    def described(self, default: Any) -> str:
        choices = f" One of: {', '.join(self.type.choices)}." if isinstance(self.type, click.Choice) else ""
        unsaid = f" The default is {default}." if default and "default" not in self.help else ""
        return self.help + choices + unsaid


class Either(click.ParamType):
    """The first of several types that accepts the value, such as a number or a keyword."""

    def __init__(self, name: str, *types: click.ParamType) -> None:
        self.name, self.types = name, types

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        for candidate in self.types:
            try:
                return candidate.convert(value, param, ctx)
            except (click.BadParameter, TypeError):
                continue
        self.fail(f"{value!r} is not {self.name}.")


def choice(*names: str) -> click.ParamType:
    CHOICES.update(names)
    return click.Choice(names, case_sensitive=False)


def option(
    default: Any, type: click.ParamType, help: str, *, many: bool = False, extends: bool = False
) -> Any:
    """Declare a field of an options dataclass."""
    return dataclasses.field(default=default, metadata={"spec": Spec(type, help, many, extends)})


def specs(options: Any) -> dict[str, Spec]:
    return {field.name: field.metadata["spec"] for field in dataclasses.fields(options)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def convert(name: str, type: click.ParamType, value: Any) -> Any:
    """Check one value, given as text or as a Python object."""
    fractional = isinstance(type, click.types.IntParamType) and isinstance(value, float) and value % 1
    try:
        if fractional:
            type.fail(f"{value} is not a whole number.")
        converted = type.convert(value, None, None)
        if isinstance(converted, float) and converted != converted:
            type.fail("it is not a number.")
    except (click.BadParameter, TypeError) as error:
        cause = re.sub(r"valid (integer|float) range", r"valid \1", str(error))  # click's name for the type
        raise InputError(f"Invalid {flag(name)}: {cause}") from None
    return converted


def parse(options: type[T], given: Mapping[str, Any]) -> T:
    """Build `options` from those entries of `given` that it declares. None means the default."""
    values = {}
    for name, spec in specs(options).items():
        value = given.get(name)
        if value is None:
            continue
        if spec.many:
            items = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else value
            values[name] = tuple(convert(name, spec.type, item) for item in items)
        else:
            values[name] = convert(name, spec.type, value)
    return options(**values)
