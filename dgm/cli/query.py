"""`dgm query`, `dgm effect` and `dgm predict`."""

import json
import math
import re
import sys
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

import click

from dgm.cli.options import flags
from dgm.data.options import OF_NEW_ROWS, ReadOptions
from dgm.errors import InputError, listing, log

if TYPE_CHECKING:
    from dgm.networks.inference.answer import Answer

_NUMBER = re.compile(r"[+-]?[\d.]*")  # a state such as -1, or a bare sign, is no formula


def _evidence(flag: str, statements: Sequence[str], names: Container[str]) -> dict[str, str]:
    """Names and states may hold '=' themselves, so the split comes after a known name if there is one."""
    given: dict[str, str] = {}
    for statement in statements:
        splits = [(statement[:i], statement[i + 1 :].strip()) for i, c in enumerate(statement) if c == "="]
        if not splits:
            raise InputError(f"{flag} takes NAME=STATE, not {statement!r}.")
        splits += [(name.strip(), state) for name, state in splits]
        name, state = next((split for split in splits if split[0] in names), splits[0])
        if given.setdefault(name, state) != state:
            raise InputError(f"{name!r} is given twice, as {given[name]!r} and as {state!r}.")
    return given


def _print(document: Any, rows: Sequence[Sequence[Any]], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(document))
        return
    cells = [[f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def _print_marginals(answer: "Answer", as_json: bool) -> None:
    def by_text(figures: dict[str, dict[Any, float]]) -> dict[str, dict[str, float]]:
        return {name: {str(state): x for state, x in row.items()} for name, row in figures.items()}

    for message in answer.warnings:
        log.warning("Warning: %s", message)
    errors = by_text(answer.errors or {})
    if errors:
        log.info(
            "Estimated by sampling: the effective sample size is %s, and the largest standard error %.2g.",
            f"{answer.effective_samples:,.0f}",
            max(max(row.values()) for row in errors.values()),
        )
    figures = by_text(answer)
    rows = [(name, state, x) for name, row in figures.items() for state, x in row.items()]
    _print(figures, [(*row, f"+/- {errors[row[0]][row[1]]:.2g}") if errors else row for row in rows], as_json)


def _print_joint(names: Sequence[str], joint: dict[Any, Any], as_json: bool) -> None:
    if "mean" in joint:
        rows = [(name, mean, *joint["covariance"][name].values()) for name, mean in joint["mean"].items()]
        _print(joint, [("covariance", "mean", *names), *rows], as_json)
        return
    cells = [([*map(str, states)], p) for states, p in joint.items()]
    records = [{"states": dict(zip(names, states, strict=True)), "probability": p} for states, p in cells]
    _print(records, [(*names, "probability"), *((*states, p) for states, p in cells)], as_json)


@click.command()
@click.argument("model")
@click.argument("variables", nargs=-1, metavar="[VARIABLE]...")
@click.option("--given", multiple=True, metavar="NAME=STATE...", help="The states or values observed.")
@click.option("--do", multiple=True, metavar="NAME=STATE...", help="Those set by an intervention.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--joint", is_flag=True, help="The VARIABLEs' joint distribution.")
@click.option("--most-probable", is_flag=True, help="The likeliest states of all variables together.")
@click.option("--probability", is_flag=True, help="The probability of the evidence, and its logarithm.")
@click.option("--method", metavar="NAME", help="exact, weighting (sampling), or auto: exact if possible.")
@click.option("--samples", type=int, help="For likelihood weighting. The default is 100,000.")
@click.option("--seed", type=int, help="For likelihood weighting. The default is 0.")
def query(
    model: str,
    variables: tuple[str, ...],
    given: tuple[str, ...],
    do: tuple[str, ...],
    as_json: bool,
    joint: bool,
    most_probable: bool,
    probability: bool,
    **options: Any,
) -> None:
    """Compute conditional probabilities in a Bayesian network.

    Prints the distribution of each VARIABLE, or of all if none is named. MODEL is a network file, such as BIF
    or JSON, or the folder of a search, dag-mcmc or pc run.

    \b
    Example:
      dgm query run relapse --given smoker=yes age=60
    """
    from dgm.networks.files import read_network

    options = {name: value for name, value in options.items() if value is not None}
    if joint + most_probable + probability + bool(options) > 1:
        raise InputError(
            "--joint, --most-probable and --probability are separate: give one of them at a time, "
            "without --method, --samples or --seed."
        )
    network = read_network(model)
    # click gives an option one value, so in `--given a=1 b=2` the second arrives among the variables.
    further = [text for text in variables if "=" in text and text not in network.nodes]
    if further and given and do:
        raise InputError(f"Is {further[0]} observed or imposed? Put --given or --do before each NAME=STATE.")
    evidence = _evidence("--given", given if do else [*given, *further], network.nodes)
    imposed = _evidence("--do", [*do, *further] if do else (), network.nodes)
    variables = tuple(text for text in variables if text not in further)
    if probability and variables:
        raise InputError("--probability takes no VARIABLE. Give each state with --given NAME=STATE.")
    names = [network[name].name for name in dict.fromkeys(variables)] or network.names
    if joint:
        _print_joint(names, network.joint(names, evidence, do=imposed), as_json)
    elif most_probable:
        best = network.most_probable(evidence, do=imposed)
        _print({name: best[name] for name in names}, [(name, best[name]) for name in names], as_json)
    elif probability:
        logarithm = network.log_probability(evidence, do=imposed)
        figures = {"probability": network.probability(evidence, do=imposed), "log_probability": logarithm}
        _print(
            {key: x if math.isfinite(x) else None for key, x in figures.items()}, [*figures.items()], as_json
        )
    else:
        _print_marginals(network.query(names, evidence, do=imposed, **options), as_json)


@click.command()
@click.argument("run")
@click.argument("cause")
@click.argument("outcome")
@click.option(
    "--start", metavar="STATE", help="The cause's state or value before. By default its first state."
)
@click.option("--end", metavar="STATE", help="The cause's state or value after. By default its second state.")
@click.option("--state", help="The outcome's state, by default its second; or 'mean' for numbered states.")
@click.option("--level", default="0.95", metavar="NUMBER", help="The interval's level, by default 0.95.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def effect(run: str, cause: str, outcome: str, as_json: bool, **options: Any) -> None:
    """Estimate the causal effect of one variable on another.

    Prints the total effect of CAUSE on OUTCOME, with an interval and the variables to adjust for. RUN is the
    folder of a search, dag-mcmc or pc run. The effect of a continuous cause is for one unit of it.
    """
    from dgm.results.result import load

    found = load(run).effect(cause, outcome, **options)
    if as_json:
        log.info(found.summary)
    click.echo(json.dumps(found) if as_json else found.summary)


@click.command()
@click.argument("model")
@click.argument("data")
@click.argument("variable")
@flags(ReadOptions, only=OF_NEW_ROWS)
@click.option("--seed", default="0", metavar="N", help="For the rows that have to be sampled.")
def predict(model: str, data: str, variable: str, **options: Any) -> None:
    """Predict a variable for each row of a table.

    Prints as CSV the distribution of VARIABLE in each row of DATA, given the row's other values. MODEL is a
    network file, or the folder of a search, dag-mcmc or pc run. Repeat any options that told the fit how to
    read values, such as --missing.
    """
    from dgm.networks.files import read_network
    from dgm.results.sheets import formulas, write_csv

    table = read_network(model).predict(data, variable, **{name: x for name, x in options.items() if x})
    for message in table.attrs["warnings"]:
        log.warning("Warning: %s", message)
    if table.attrs["error"]:
        log.info("Some rows were sampled, with a largest standard error of %.2g.", table.attrs["error"])
    table = table.rename(columns=str)
    risky = formulas(name for name in table.columns if not _NUMBER.fullmatch(name))
    if risky:
        log.warning(
            "Warning: The headings %s get an apostrophe, or they would run as formulas.", listing(risky)
        )
    write_csv(table.rename(columns={name: f"'{name}" for name in risky}), sys.stdout.buffer)
    sys.stdout.buffer.flush()
