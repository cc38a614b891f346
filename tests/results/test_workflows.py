"""The worked analyses find what they planted."""

import re

import numpy as np
import pytest

import dgm
from workflows import causal_query, gene_network, questionnaire


def test_gene_network(tmp_path):
    accuracy = gene_network.analyse(tmp_path)
    assert accuracy["precision"] > 0.9 and accuracy["recall"] > 0.7
    assert dgm.load(tmp_path / "run").p == gene_network.GENES


def test_questionnaire(tmp_path):
    edges = questionnaire.analyse(tmp_path)
    true = {frozenset(pair): link for pair, link in questionnaire.LINKS.items()}
    planted = np.array(
        [true.get(frozenset(pair), 0) for pair in zip(edges.source, edges.target, strict=True)]
    )
    assert np.count_nonzero(planted) == len(true) >= len(edges) - 1
    assert ((edges.lower < planted) & (planted < edges.upper)).mean() > 0.75


def test_causal_query(tmp_path, capsys):
    edges = causal_query.analyse(tmp_path).edges()
    truth, lower, upper = re.search(
        r"is (\S+)\. The records say:\n.*interval (\S+) to (\S+)\)", capsys.readouterr().out
    ).groups()
    assert 0 < float(lower) < float(truth) < float(upper)
    assert set(zip(edges.source, edges.target, strict=True)) == set(causal_query.BAKERY.arcs)
    assert edges.directed.all()
    for network in (dgm.load(tmp_path / "run").network(), dgm.read_network(tmp_path / "bakery.bif")):
        for given in causal_query.QUESTIONS:
            expected = causal_query.BAKERY.query(["yeast"], given=given)["yeast"]
            assert network.query(["yeast"], given=given)["yeast"] == pytest.approx(expected, abs=0.04)
