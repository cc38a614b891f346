"""The page's tables, in its order. A section takes a `Bench` and yields rows."""

from workflows.benchmark.sections import (
    effects,
    features,
    glasso,
    large,
    networks,
    posterior,
    real,
    running,
    simulated,
)

SECTIONS = {
    "real": real.default_method,
    "real-methods": real.every_method,
    "undirected": simulated.undirected,
    "calibration": simulated.calibration,
    "habits": simulated.habits,
    "findings": features.findings,
    "glasso": glasso.one_penalty,
    "directed": simulated.directed,
    "posterior": posterior.agreement,
    "effects": effects.intervals,
    "networks": networks.jobs,
    "floor": large.floor,
    "large": large.default_method,
    "large-others": large.other_jobs,
    "lists": features.lists,
    "shapes": large.shapes,
    "places": running.places,
    "first-run": running.first_run,
}
