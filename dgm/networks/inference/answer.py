"""What a query returns, or raises."""

from collections.abc import Iterable, Sequence
from typing import Any

from dgm.errors import InputError


class Answer(dict[str, dict[Any, float]]):
    """Each variable's posterior distribution. An estimate has standard `errors` of the same shape."""

    log_evidence: float = 0.0  # the log probability, or density, of the evidence
    errors: dict[str, dict[Any, float]] | None = None
    effective_samples: float | None = None
    warnings: Sequence[str] = ()


class TooLarge(InputError):
    """Exact inference would need a table past the limit. Nothing has been allocated."""

    def __init__(self, name: str, others: int) -> None:
        super().__init__(name, others)
        self.cause = (
            f"Exact inference needs too much memory: {name!r} has to be treated together with "
            f"{others:,} other variables."
        )

    def __str__(self) -> str:
        return f"{self.cause} Ask about fewer variables, or estimate marginals with the method 'weighting'."


class NoClosedForm(InputError):
    """A continuous variable that is not observed acts on a category, or through a curve."""

    def __init__(self, name: str, parent: str) -> None:
        super().__init__(name, parent)
        self.cause = (
            f"There is no exact answer, since {name!r} is not linear in its unobserved parent {parent!r}."
        )

    def __str__(self) -> str:
        return f"{self.cause} Give its value, or estimate marginals with the method 'weighting'."


def described(network: Any, evidence: dict[str, Any]) -> str:
    def pairs() -> Iterable[str]:
        for name, value in list(evidence.items())[:8]:
            yield f"{name}={network.discrete[name].states[value] if name in network.discrete else value}"

    return ", ".join(pairs()) + (", ..." if len(evidence) > 8 else "")
