"""The page of tables and figures."""

import json
from pathlib import Path

import pandas as pd

from workflows.benchmark.page import figure, table
from workflows.published_study import figures
from workflows.published_study.study import GRAPHS, L1_RATIO, OBSERVATIONS, Study, result_path

ESTIMATORS = {
    "known": "Moreau-Yosida, diagonal known",
    "estimated": "Moreau-Yosida, diagonal estimated",
    "collapsed": "Collapsed sampler",
    "glasso": "Elastic-net glasso",
}
MEASURES = ("e", "sen", "prec")
# In per cent, in the order of MEASURES.
PUBLISHED = {
    100: {"known": (19.2, 68.4, 100), "estimated": (21.6, 69.0, 100), "glasso": (63.1, 40.5, 74.9)},
    500: {"known": (23.1, 44.6, 100), "estimated": (26.2, 45.4, 99.9), "glasso": (45.2, 87.9, 56.1)},
    1000: {"known": (30.8, 16.3, 99.9), "estimated": (35.2, 16.4, 99.8), "glasso": (66.9, 6.6, 94.7)},
}


def _scores(p: int, results: list[dict]) -> str:
    rows = []
    for name, label in ESTIMATORS.items():
        scores = pd.DataFrame([result["scores"][name] for result in results])
        row = {"Estimator": label}
        for place, measure in enumerate(MEASURES):
            row[measure.upper()] = f"{100 * scores[measure].mean():.1f} ± {100 * scores[measure].sem():.1f}"
            row[f"Published {measure.upper()}"] = (
                str(PUBLISHED[p][name][place]) if name in PUBLISHED[p] else "-"
            )
        rows.append(row | {"CPU s": figure(scores.cpu.median())})
    return f"### p = {p:,}: {GRAPHS[p]} graph, {len(results)} data sets\n\n{table(rows)}"


def _coverage(p: int, results: list[dict]) -> str:
    edges = pd.concat(pd.DataFrame(result["intervals"], dtype=float) for result in results)
    found = edges[edges.true != 0].dropna()
    return f"{found.true.between(found.lower, found.upper).mean():.1%} at p = {p:,}"


def write_report(study: Study, folder: Path, destination: Path) -> Path:
    results: dict[int, list[dict]] = {p: [] for p in study.replicates}
    for p, seed in study.data_sets:
        results[p].append(json.loads(result_path(folder, p, seed).read_text()))
    (destination / "images").mkdir(parents=True, exist_ok=True)
    first = {p: pd.DataFrame(found[0]["intervals"], dtype=float) for p, found in results.items()}
    figures.intervals(first).savefig(destination / "images" / "study-intervals.png", dpi=110)
    figures.envelopes().savefig(destination / "images" / "study-envelopes.png", dpi=110)
    page = (Path(__file__).parent / "page.md").read_text(encoding="utf-8")
    path = destination / "published-study.md"
    path.write_text(
        page.format(
            study=study,
            observations=OBSERVATIONS,
            l1_ratio=L1_RATIO,
            tables="\n\n".join(_scores(p, found) for p, found in results.items()),
            coverage=", ".join(_coverage(p, found) for p, found in results.items()),
        ),
        encoding="utf-8",
    )
    return path
