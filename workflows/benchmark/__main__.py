"""Measure the tables asked for, and write each into the page as soon as it is complete."""

import sys
import tempfile
import time
import traceback
from pathlib import Path

import click

from workflows.benchmark import page
from workflows.benchmark.bench import ROOT, Bench
from workflows.benchmark.sections import SECTIONS


def measure(name: str, bench: Bench) -> str:
    """A table, and a line on how it was made."""
    bench.used.clear()
    rows, start = [], time.perf_counter()
    for row in SECTIONS[name](bench):
        click.echo(" | ".join(map(page.cell, row.values())))
        rows.append(row)
    versions = "".join(f"{package} {version}; " for package, version in sorted(bench.used.items()))
    made = f"`{name} --seed {bench.seed}` took {time.perf_counter() - start:.0f} s"
    return f"{page.table(rows)}\n\n<sub>{made}; {versions}{page.hardware()}.</sub>"


@click.command(epilog=f"Sections: {', '.join(SECTIONS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(SECTIONS)), metavar="[SECTION]...")
@click.option("--out", type=Path, default=ROOT / "docs" / "benchmarks.md", help="The page to update.")
@click.option("--seed", default=1, help="The first seed of the simulations, and that of the random halves.")
@click.option("--limit", default=30.0, help="Seconds after which a rival is stopped. The default is 30.")
@click.option(
    "--tables",
    type=Path,
    default=Path.home() / ".cache" / "dgm-benchmark",
    help="The folder in which the public tables are kept.",
)
@click.option(
    "--networks",
    type=Path,
    default=ROOT.parent / "shared" / "reference" / "directed",
    help="The folder with alarm.bif, andes.bif and pigs.bif. Without it their rows are left out.",
)
@click.option(
    "--rscript",
    multiple=True,
    default=["Rscript"],
    help="An R to run the rivals. If there are several, each package is taken from the first that has it.",
)
def main(
    names: list[str], out: Path, seed: int, limit: float, tables: Path, networks: Path, rscript: list[str]
) -> None:
    """Measure dgm beside the rivals that are installed. With no SECTION, run them all."""
    failed = []
    with tempfile.TemporaryDirectory(prefix="dgm-benchmark-") as folder:
        bench = Bench(Path(folder), seed, limit, tables.absolute(), networks.absolute(), rscript)
        for name in names or SECTIONS:
            click.echo(f"Measuring {name}")
            try:
                page.replace_section(out, name, measure(name, bench))
            except Exception:  # the other sections' measurements are still worth having
                traceback.print_exc()
                failed.append(name)
    if failed:
        sys.exit(f"These sections failed, and their part of the page is unchanged: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
