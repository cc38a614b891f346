"""Exact inference first, and sampling where that cannot answer."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dgm.errors import DgmWarning
from dgm.networks.factorisation import Evidence, Factorisation
from dgm.networks.inference.answer import Answer, NoClosedForm, TooLarge
from dgm.networks.inference.exact import Exact

SAMPLES = 100_000
LINEARISED = (
    "The evidence is too much to sample, so the answer is an approximation in which curved relations are "
    "straight near the likeliest values."
)


def _warn(answer: Answer) -> None:
    for message in answer.warnings:
        warnings.warn(message, DgmWarning, stacklevel=4)


class Engine:
    """Sampling is imported when it is needed, since a Gaussian network's exact answers load no Numba."""

    def __init__(self, network: Factorisation) -> None:
        self.network, self.exact = network, Exact(network)

    def marginals(
        self, names: Sequence[str], evidence: Evidence, method: str, samples: int, seed: int
    ) -> Answer:
        notes = []
        if method != "weighting":
            try:
                return self.exact.marginals(names, evidence)
            except (TooLarge, NoClosedForm) as error:
                if method == "exact":
                    raise
                if isinstance(error, TooLarge):
                    notes.append(f"{error.cause} The answer is an estimate by likelihood weighting.")
        from dgm.networks.inference.weighting import FEW_SAMPLES, weighted_marginals

        answer = weighted_marginals(self.network, names, evidence, samples, seed)
        if method == "auto" and not notes and (answer.effective_samples or 0) < FEW_SAMPLES:
            from dgm.networks.inference.linearised import linearised_marginals

            with suppress(TooLarge, NoClosedForm):
                answer, notes = linearised_marginals(self.network, names, evidence), [LINEARISED]
        answer.warnings = [*notes, *answer.warnings]
        _warn(answer)
        return answer

    def log_probability(self, evidence: Evidence) -> float:
        try:
            return self.exact.log_probability(evidence)
        except (TooLarge, NoClosedForm) as error:
            from dgm.networks.inference.weighting import weighted_log_probability

            estimate, sd = weighted_log_probability(self.network, evidence, SAMPLES)
            _estimated(error.cause, f"Its logarithm was sampled, with a standard error of {sd:.2g}.")
            return estimate

    def joint(self, names: Sequence[str], evidence: Evidence) -> dict[Any, Any]:
        try:
            return self.exact.joint(names, evidence)
        except NoClosedForm as error:
            from dgm.networks.inference.weighting import weighted_joint

            joint, effective = weighted_joint(self.network, names, evidence, SAMPLES)
            _estimated(
                error.cause, f"The answer was sampled, with the error of {effective:,.0f} rows of data."
            )
            return joint

    def most_probable(self, evidence: Evidence) -> dict[str, Any]:
        try:
            return self.exact.most_probable(evidence)
        except NoClosedForm as error:
            from dgm.networks.inference.mode import climb_to_mode

            best = climb_to_mode(self.exact, evidence)
            _estimated(error.cause, "The answer is the best that a search found, and may be a local maximum.")
            return best


def _estimated(cause: str, outcome: str) -> None:
    warnings.warn(f"{cause} {outcome}", DgmWarning, stacklevel=4)
