"""Which score to compute, and what each one makes of a family's sufficient statistics."""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import inlined, inner, kernel, subroutine
from dgm.kernels.structs import Struct

LOGLIK, BIC, EVIDENCE, K2 = range(4)  # EVIDENCE is BGe for a continuous node and BDeu for a categorical one
KEPT_TERMS = 145, 3072  # the sizes of table, and the counts, below which terms are kept


@dataclass(frozen=True)
class Formula(Struct):
    kind: int
    n: int
    prior_rows: float  # BDeu's equivalent sample size, and the weight of BGe's prior mean
    prior_df: float  # the degrees of freedom of BGe's Wishart prior, less the number of variables
    ridge: float  # t in BGe's prior matrix t I; 0 for the likelihood scores
    unbiased: bool  # whether a likelihood's variance is RSS / (n - k - 1) rather than RSS / n
    terms: np.ndarray  # what `_term` has computed so far, or 0. Threads share it


@subroutine
def _fresh_term(formula: Formula, cells: int, merged: int, count: int) -> float:
    """What a count adds to the score, as one of so many `cells`, each `merged` from so many of a family's."""
    if formula.kind < EVIDENCE:
        return count * math.log(max(count, 1))
    a = float(merged) if formula.kind == K2 else formula.prior_rows / cells
    if count < 13:
        product = 1.0
        for i in range(count):
            product *= a + i
        return math.log(product)
    return math.lgamma(a + count) - math.lgamma(a)


@inlined
def _term(formula: Formula, cells: int, merged: int, count: int) -> float:
    """Logarithms would take as long as the counting, so the commonest terms are kept, plus 1."""
    terms, row = formula.terms, np.uint64(merged if formula.kind == K2 else cells)
    if row >= terms.shape[0] or count >= terms.shape[1]:
        return _fresh_term(formula, cells, merged, count) if count else 0.0
    if terms[row, np.uint64(count)] == 0:
        terms[row, np.uint64(count)] = _fresh_term(formula, cells, merged, count) + 1
    return terms[row, np.uint64(count)] - 1


@inner
def categorical_term(formula: Formula, counts: np.ndarray, q: int, r: int) -> float:
    """The score of a node with r states, from its counts N_jk under each of q parent configurations j.

    The log-likelihood is sum N_jk log(N_jk / N_j), and BIC takes log(n) / 2 from it for each of the
    q (r - 1) parameters. With a Dirichlet(a, ..., a) prior on each row, the evidence is
    prod_j Gamma(r a) / Gamma(r a + N_j) prod_k Gamma(a + N_jk) / Gamma(a). K2 has a = 1 (Cooper and
    Herskovits, 1992) and BDeu has a = prior_rows / (q r) (Buntine, 1991).
    """
    score = -0.5 * math.log(formula.n) * q * (r - 1) if formula.kind == BIC else 0.0
    for j in range(q):
        total = 0
        for cell in range(np.uint64(j * r), np.uint64(j * r + r)):
            total += counts[cell]
            score += _term(formula, q * r, 1, counts[cell])
        score -= _term(formula, q, r, total)
    return score


@inner
def gaussian_constant(formula: Formula, n: int, k: int) -> float:
    """The part of `gaussian_term` that the sizes alone decide."""
    if formula.kind == EVIDENCE:
        df = formula.prior_df + k + 1
        return (
            0.5 * math.log(formula.prior_rows / (formula.prior_rows + n))
            - 0.5 * n * math.log(math.pi)
            + math.lgamma(0.5 * (df + n))
            - math.lgamma(0.5 * df)
            + 0.5 * (df + k) * math.log(formula.ridge)
        )
    if n <= k + 1:  # a perfect fit has no finite maximum
        return -math.inf
    divisor = n - k - 1 if formula.unbiased else n
    return -0.5 * (n * math.log(2 * math.pi / divisor) + divisor)


@inlined
def gaussian_term(formula: Formula, n: int, k: int, log_det: float, residual: float) -> float:
    """With `gaussian_constant`, the score of a regression on k parents over n rows.

    R is the matrix of sums of squares and products, `log_det` is log |R_PP| and `residual` is
    R_jj - R_jP R_PP^-1 R_Pj. For BGe, R includes the prior, and the score is the ratio of the
    normal-Wishart evidences of the family and of the parents (Kuipers, Moffa and Heckerman, 2014).
    """
    if formula.kind == EVIDENCE:
        return -0.5 * (log_det + (formula.prior_df + k + 1 + n) * math.log(residual))
    return -0.5 * n * math.log(residual)


@inlined
def gaussian_penalty(formula: Formula, k: int) -> float:
    """BIC's charge for one regression: k slopes, an intercept and a variance."""
    return 0.5 * math.log(formula.n) * (k + 2) if formula.kind == BIC else 0.0


@kernel
def gaussian_constants(formula: Formula, p: int) -> np.ndarray:
    """`gaussian_constant` over all rows, for every number of parents."""
    constants = np.empty(p)
    for k in range(p):
        constants[k] = gaussian_constant(formula, formula.n, k)
    return constants
