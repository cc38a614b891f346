"""A symptom network from yes/no answers: `python -m workflows.questionnaire FOLDER`.

The answers are simulated from an Ising model with two groups of symptoms. Nearly all of them are
correlated, but only two links join the groups, and the analysis finds which.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import dgm

PEOPLE = 2000
MOOD = ["sadness", "no interest", "guilt", "tiredness", "poor appetite", "poor focus"]
ANXIETY = ["worry", "panic", "restlessness", "tension", "irritability", "poor sleep"]
# Each link's log odds ratio, with all other answers held fixed.
LINKS = {
    ("sadness", "no interest"): 1.6,
    ("sadness", "guilt"): 1.3,
    ("no interest", "tiredness"): 1.1,
    ("no interest", "poor appetite"): 0.9,
    ("tiredness", "poor focus"): 1.2,
    ("sadness", "poor appetite"): 0.8,
    ("worry", "panic"): 1.5,
    ("worry", "tension"): 1.2,
    ("worry", "poor sleep"): 1.0,
    ("restlessness", "tension"): 1.3,
    ("restlessness", "irritability"): 1.0,
    ("tiredness", "poor sleep"): 1.4,
    ("guilt", "worry"): 0.9,
}


def simulate() -> pd.DataFrame:
    """Draw from the model exactly: twelve questions have only 4,096 patterns of answers."""
    patterns = pd.DataFrame(product([0, 1], repeat=12), columns=MOOD + ANXIETY)
    log_odds = sum(link * patterns[a] * patterns[b] for (a, b), link in LINKS.items()) - 1.5 * patterns.sum(
        axis=1
    )
    answers = patterns.sample(PEOPLE, replace=True, weights=np.exp(log_odds), random_state=0)
    return answers.map({0: "no", 1: "yes"}.get).reset_index(drop=True)


def analyse(folder: Path) -> pd.DataFrame:
    folder.mkdir(parents=True, exist_ok=True)
    simulate().to_csv(folder / "answers.csv", index=False)

    # Columns with two values get logistic regressions, so each weight is a log odds ratio.
    result = dgm.fit(folder / "answers.csv", out=folder / "run")
    print(result.summary(), end="\n\n")

    edges = result.edges()
    bridges = edges[edges["source"].isin(MOOD) != edges["target"].isin(MOOD)]
    for edge in bridges.itertuples():
        ratio, low, high = np.exp([edge.weight, edge.lower, edge.upper])
        print(f"Bridge: {edge.source} and {edge.target}, odds ratio {ratio:.1f} ({low:.1f} to {high:.1f}).")

    # The field's usual estimator, the logistic lasso with the extended BIC, as a second opinion.
    lasso = dgm.fit(folder / "answers.csv", method="lasso").edges()
    both = edges.merge(lasso, on=["source", "target"])
    print(f"The lasso selects {len(lasso)} edges, among them {len(both)} of these {len(edges)}.")

    result.export(folder / "symptoms.svg", modules={"mood": MOOD, "anxiety": ANXIETY})
    result.export(folder / "symptoms.xlsx")
    return edges


if __name__ == "__main__":
    analyse(Path(sys.argv[1]))
