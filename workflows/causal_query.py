"""From records to a causal graph, to queries and an effect: `python -m workflows.causal_query FOLDER`.

The records of a bakery's batches are simulated from a known network. An arrow reads as a cause
only if no common cause was left unrecorded, which holds here by construction.
"""

import sys
from pathlib import Path

import dgm
from dgm.networks import Discrete

BATCHES = 5000
BAKERY = dgm.Network(
    [
        Discrete("season", ["summer", "winter"], [0.5, 0.5]),
        Discrete("yeast", ["fresh", "old"], [0.8, 0.2]),
        Discrete("oven", ["even", "uneven"], [0.75, 0.25]),
        Discrete("room", ["warm", "cold"], [[0.9, 0.1], [0.3, 0.7]], ["season"]),
        Discrete(
            "rise",
            ["full", "flat"],
            [[[0.95, 0.05], [0.6, 0.4]], [[0.4, 0.6], [0.1, 0.9]]],
            ["yeast", "room"],
        ),
        Discrete("crust", ["golden", "burnt"], [[0.95, 0.05], [0.4, 0.6]], ["oven"]),
        Discrete(
            "complaint",
            ["no", "yes"],
            [[[0.97, 0.03], [0.5, 0.5]], [[0.4, 0.6], [0.1, 0.9]]],
            ["rise", "crust"],
        ),
    ]
)
QUESTIONS = [
    {},
    {"complaint": "yes"},
    {"complaint": "yes", "crust": "burnt"},
    {"complaint": "yes", "room": "warm"},
]


def analyse(folder: Path) -> dgm.Result:
    folder.mkdir(parents=True, exist_ok=True)
    BAKERY.sample(BATCHES, seed=0).to_csv(folder / "batches.csv", index=False)

    # The data alone fix an arrow only where two causes meet, and downstream of such a place.
    print(dgm.fit(folder / "batches.csv", method="search").summary(), end="\n\n")

    # Nothing in these records changes the season or the oven. Saying so settles the other arrows.
    knowledge = {"forbidden_arcs": [("*", "season"), ("*", "oven")]}
    result = dgm.fit(folder / "batches.csv", method="search", knowledge=knowledge, out=folder / "run")
    print(result.edges()[["source", "target", "directed"]].to_string(index=False), end="\n\n")

    # How sure is each arrow? The posterior over graphs says.
    posterior = dgm.fit(folder / "batches.csv", method="dag-mcmc", knowledge=knowledge)
    print(posterior.edges()[["source", "target", "probability"]].to_string(index=False), end="\n\n")

    result.export(folder / "bakery.png")
    result.export(folder / "bakery.bif")

    # A complaint casts suspicion on the yeast, and a burnt crust explains most of it away.
    for given in QUESTIONS:
        learned, true = (
            net.query(["yeast"], given=given)["yeast"]["old"] for net in (result.network(), BAKERY)
        )
        print(f"P(old yeast | {given or 'nothing'}) = {learned:.3f}; the truth is {true:.3f}.")

    # What would old yeast do to complaints, whatever else went with it in the records?
    old, fresh = (BAKERY.query("complaint", do={"yeast": x})["complaint"]["yes"] for x in ("old", "fresh"))
    print(f"\nThe true effect of old yeast on complaints is {old - fresh:.3f}. The records say:")
    print(posterior.effect("yeast", "complaint"))
    return result


if __name__ == "__main__":
    analyse(Path(sys.argv[1]))
