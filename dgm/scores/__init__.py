"""Scores of DAGs. The functions here take names; the learners call `scorer.local_score`."""

from dgm.scores.named import graph_score, log_bayes_factor, node_scores

__all__ = ["graph_score", "log_bayes_factor", "node_scores"]
