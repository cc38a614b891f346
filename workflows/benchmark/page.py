"""The generated page. Each section lies between two markers, so it can be replaced on its own."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import psutil

HEAD = """\
# Benchmarks

`python -m workflows.benchmark [SECTION ...]`, run in a checkout, writes this page; `--help` lists options.
It uses whichever peers are installed. Rows on the standard networks need their BIF files (`--networks`), from
the Bayesian Network Repository at bnlearn.com.

## How it is measured

- Every figure comes from a fresh process with one BLAS thread, and the tools of a table run one after another
  on the same file. dgm has one worker and its default options unless a row says otherwise.
- **CPU s** is user plus system time of the fit alone, without start-up or reading the file. For dgm it is the
  median of up to five calls of `dgm.fit` after one that loads the compiled code. A peer runs once. A peer
  that was stopped at its time limit shows what it had used by then, so its ratio is a lower bound.
- **Peak MB** is the largest resident size of the process, with its interpreter, libraries and data.
- **F1** compares the selected pairs with the true ones. **AP** is the average precision of the ranking by
  probability. **Arrow F1** compares the directed edges with the true arcs; it is below 1 even for the true
  equivalence class, whose reversible arcs have no arrow.
- A ratio below 1x is a loss for dgm. Times vary by some tens of per cent between runs.
"""
SECTION = re.compile(r"<!-- begin (\S+) -->\n(.*?)\n<!-- end \1 -->", re.DOTALL)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def replace_section(page: Path, name: str, text: str, order: Sequence[str]) -> None:
    """Keep the page's other sections, in `order`."""
    page.parent.mkdir(parents=True, exist_ok=True)
    sections = dict(SECTION.findall(page.read_text("utf-8"))) if page.exists() else {}
    sections[name] = text
    parts = [
        f"<!-- begin {key} -->\n{sections[key]}\n<!-- end {key} -->\n" for key in order if key in sections
    ]
    page.write_text("\n".join([HEAD, *parts]), "utf-8")
