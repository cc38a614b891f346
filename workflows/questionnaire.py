"""A symptom network from a questionnaire: `python -m workflows.questionnaire FOLDER`.

The answers are simulated. Each is a four-point view of how severe a symptom is, most people answer "never",
and some skip a question. Nearly all symptoms are correlated, but only two links join the two groups, and the
analysis finds which.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dgm

PEOPLE = 2000
ANSWERS = ["never", "some days", "most days", "every day"]
MOOD = ["sadness", "no interest", "guilt", "tiredness", "poor appetite", "poor focus"]
ANXIETY = ["worry", "panic", "restlessness", "tension", "irritability", "poor sleep"]
# Each link's partial correlation between the severities.
LINKS = {
    ("sadness", "no interest"): 0.4,
    ("sadness", "guilt"): 0.33,
    ("no interest", "tiredness"): 0.28,
    ("no interest", "poor appetite"): 0.22,
    ("tiredness", "poor focus"): 0.3,
    ("sadness", "poor appetite"): 0.2,
    ("worry", "panic"): 0.38,
    ("worry", "tension"): 0.3,
    ("worry", "poor sleep"): 0.25,
    ("restlessness", "tension"): 0.33,
    ("restlessness", "irritability"): 0.25,
    ("tiredness", "poor sleep"): 0.35,
    ("guilt", "worry"): 0.22,
}


def simulate() -> pd.DataFrame:
    rng, symptoms = np.random.default_rng(0), MOOD + ANXIETY
    precision = pd.DataFrame(np.eye(len(symptoms)), symptoms, symptoms)
    for (a, b), link in LINKS.items():
        precision.loc[a, b] = precision.loc[b, a] = -link
    severity = rng.multivariate_normal(
        np.zeros(len(symptoms)), np.linalg.inv(precision), PEOPLE, method="cholesky"
    )
    levels = np.searchsorted(
        [0, 0.8, 1.5], severity / severity.std(axis=0) + rng.uniform(-0.5, 0.2, len(symptoms))
    )
    answers = pd.DataFrame(np.array(ANSWERS)[levels], columns=symptoms)
    return answers.mask(rng.random(answers.shape) < 0.04)


def analyse(folder: Path) -> pd.DataFrame:
    folder.mkdir(parents=True, exist_ok=True)
    simulate().to_csv(folder / "answers.csv", index=False)

    # Words have no order until it is given. Answers that are numbers need no option.
    levels = ",".join(ANSWERS)
    result = dgm.fit(folder / "answers.csv", levels=levels, out=folder / "run")
    print(result.summary(), end="\n\n")

    # A weight is the partial correlation between two severities, of which the answers are coarse views.
    edges = result.edges()
    bridges = edges[edges["source"].isin(MOOD) != edges["target"].isin(MOOD)]
    for edge in bridges.itertuples():
        interval = f"{edge.lower:.2f} to {edge.upper:.2f}"
        print(f"Bridge: {edge.source} and {edge.target}, {edge.weight:.2f} ({interval}).")

    # The field's usual estimator, the graphical lasso with the extended BIC, as a second opinion.
    glasso = dgm.fit(folder / "answers.csv", method="glasso", levels=levels).edges()
    both = edges.merge(glasso, on=["source", "target"])
    print(f"The graphical lasso selects {len(glasso)} edges, among them {len(both)} of these {len(edges)}.")

    result.export(folder / "symptoms.svg", modules={"mood": MOOD, "anxiety": ANXIETY})
    result.export(folder / "symptoms.xlsx")
    return edges


if __name__ == "__main__":
    analyse(Path(sys.argv[1]))
