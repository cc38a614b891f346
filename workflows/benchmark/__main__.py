"""Run the sections asked for, and write each to the page as soon as it ends."""

import pkgutil
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

import click

import dgm
from workflows.benchmark import page, sections
from workflows.benchmark.bench import HERE, Bench

ROOT = HERE.parents[1]
NAMES = [module.name.replace("_", "-") for module in pkgutil.iter_modules(sections.__path__)]


def load(name: str) -> ModuleType:
    return import_module(f"{sections.__name__}.{name.replace('-', '_')}")


def measure(name: str, bench: Bench) -> str:
    """A section's part of the page, ending with what it was measured on."""
    section, start = load(name), time.monotonic()
    bench.used.clear()
    blocks = list(section.run(bench))
    versions = ", ".join(map(" ".join, [("dgm", dgm.__version__), *sorted(bench.used.items())]))
    command = f"python -m workflows.benchmark {name} --seed {bench.seed}{' --full' * bench.full}"
    source = f"From `{command}` ({time.monotonic() - start:,.0f} s). {versions}. {page.hardware()}."
    return "\n\n".join([f"## {section.TITLE}", *blocks, source])


@click.command(epilog=f"Sections: {', '.join(NAMES)}.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[SECTION]...")
@click.option("--out", type=Path, default=ROOT / "docs" / "benchmarks.md", help="The page to update.")
@click.option("--seed", default=1, help="The seed of the cases' data.")
@click.option("--full", is_flag=True, help="Run the very slow rows too.")
@click.option(
    "--networks",
    type=Path,
    default=ROOT.parent / "shared" / "reference" / "directed",
    help="The folder with alarm.bif and the other standard networks. Without it their rows are left out.",
)
@click.option("--rscript", default="Rscript", envvar="RSCRIPT", show_envvar=True, help="R, for the peers.")
@click.option("--bnlearn-rscript", envvar="BNLEARN_RSCRIPT", show_envvar=True, help="Another R for bnlearn.")
def main(
    names: tuple[str, ...],
    out: Path,
    seed: int,
    full: bool,
    networks: Path,
    rscript: str,
    bnlearn_rscript: str,
) -> None:
    """Measure dgm beside the peers that are installed. With no SECTION, run them all."""
    order = sorted(NAMES, key=lambda name: load(name).ORDER)
    failed = []
    with tempfile.TemporaryDirectory(prefix="dgm-benchmark-") as folder:
        bench = Bench(Path(folder), seed, full, networks.absolute(), rscript, bnlearn_rscript or rscript)
        for name in names or order:
            click.echo(f"Measuring {name}", err=True)
            try:
                text = measure(name, bench)
            except Exception:  # the other sections' measurements are still worth having
                traceback.print_exc()
                failed.append(name)
            else:
                page.replace_section(out, name, text, order)
                click.echo(text + "\n")
    if failed:
        sys.exit(f"These sections failed, and their part of the page is unchanged: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
