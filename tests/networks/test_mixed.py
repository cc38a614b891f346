"""Categories with continuous parents, and interventions."""

import json
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import dgm
from dgm.cli.query import query
from dgm.networks import Discrete, Gaussian, Logistic, Network, Ordinal


def test_queries_are_exact_while_the_continuous_parents_are_observed(clinic, clinic_worlds):
    given = {"risk": 2.0, "pain": 3}
    answer = clinic.query(["sex", "treated", "ward"], given)
    assert answer.errors is None
    assert answer == {name: approx(clinic_worlds(name, given)) for name in answer}


def test_other_queries_are_sampled_and_give_their_error(clinic, clinic_worlds):
    given = {"ward": "b", "pain": 1}
    answer = clinic.query(["risk", "treated"], given)
    for name, figures in answer.items():
        for key, truth in clinic_worlds(name, given).items():
            assert abs(figures[key] - truth) < 4 * answer.errors[name][key] < 0.04
    with pytest.raises(dgm.InputError, match="unobserved parent 'risk'"):
        clinic.query("treated", method="exact")


def test_joints_probabilities_and_explanations_without_a_closed_form(clinic, clinic_worlds):
    worlds = clinic_worlds.table
    seen = worlds[worlds.pain == 3]
    with pytest.warns(dgm.DgmWarning, match="no exact answer"):
        assert clinic.probability({"pain": 3}) == approx(seen.p.sum(), rel=0.02)
        joint = seen.groupby(["sex", "ward"]).p.sum() / seen.p.sum()
        assert clinic.joint(["sex", "ward"], {"pain": 3}) == approx(joint.to_dict(), abs=0.01)
        assert clinic.joint("risk", {"pain": 3})["mean"]["risk"] == approx(
            seen.p @ seen.risk / seen.p.sum(), 0.02
        )
        best = seen.iloc[seen.p.argmax()].drop("p").to_dict()
        assert clinic.most_probable({"pain": 3}) == best | {"risk": approx(best["risk"], abs=0.02)}


def test_samples_refit_to_the_same_nodes_and_files_keep_them(clinic, tmp_path):
    data = clinic.sample(4000)
    fitted = clinic.refit(data.mask(np.random.default_rng(0).random(data.shape) < 0.05))
    found, truth = fitted.parameters(level=0.9999), clinic.parameters()
    assert found.term.equals(truth.term)
    assert truth.estimate.between(found.lower, found.upper).all()
    assert (found.upper - found.lower).max() < 1.2
    fitted.save(tmp_path / "clinic.json")
    assert dgm.read_network(tmp_path / "clinic.json").parameters().equals(fitted.parameters())
    kinds = [type(node) for node in Network.fit(data.astype({"pain": int}), clinic.arcs).nodes.values()]
    assert kinds == [Discrete, Gaussian, Logistic, Logistic, Ordinal]


def test_the_log_likelihood_integrates_out_a_missing_parent(clinic, clinic_worlds):
    row, worlds = clinic.sample(1).assign(risk=np.nan), clinic_worlds.table
    matches = (worlds[["sex", "treated", "ward", "pain"]] == row.drop(columns="risk").iloc[0]).all(axis=1)
    with pytest.warns(dgm.DgmWarning, match="by sampling"):
        assert clinic.log_likelihood(row) == approx(np.log(worlds.p[matches].sum()), abs=0.1)


def test_a_regression_on_categories_alone_is_written_to_bif_as_its_table(tmp_path):
    network = Network(
        [Discrete("b", [0, 1], [0.3, 0.7]), Ordinal("c", [1, 2, 3], [0, 1], offsets={"b": [0, 2]})]
    )
    network.save(tmp_path / "a.bif")
    assert dgm.read_network(tmp_path / "a.bif").joint(["b", "c"]) == approx(network.joint(["b", "c"]))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (lambda: Ordinal("a", [1, 2, 3], [1, 0]), "must rise"),
        (lambda: Logistic("a", [1]), "two or more states"),
        (lambda: Logistic("a", [1, 2, 3], [0, 0], coefficients={"x": 1}), r"shape \(2,\)"),
        (lambda: Logistic("a", [1, 2], coefficients={"coin": 1}), "use offsets="),
        (lambda: Logistic("a", [1, 2], offsets={"x": [0, 1]}), "continuous 'x'"),
        (lambda: Discrete("a", [1, 2], [1, 0], cuts=[1, 2]), "one fewer"),
    ],
)
def test_bad_nodes(node, message):
    with pytest.raises(dgm.InputError, match=message):
        Network([Gaussian("x"), Discrete("coin", ["h", "t"], [0.5, 0.5]), node()])


@given(st.integers(0, 2**32))
def test_do_is_the_truncated_product(random_network, seed):
    network = random_network(seed, 5)
    set_, seen, asked = np.random.default_rng(seed).permutation(network.names)[:3].tolist()
    totals = np.zeros(len(network[asked].states))
    for row in product(*(range(len(node.states)) for node in network.nodes.values())):
        at = dict(zip(network.names, row, strict=True))
        if at[set_] == 1 and at[seen] == 0:
            others = [node for node in network.nodes.values() if node.name != set_]
            totals[at[asked]] += np.prod(
                [n.table[tuple(at[x] for x in (*n.parents, n.name))] for n in others]
            )
    answer = network.query(asked, {seen: "a"}, do={set_: "b"})
    assert list(answer[asked].values()) == approx(totals / totals.sum())
    assert network.probability({seen: "a"}, do={set_: "b"}) == approx(totals.sum())


def test_do_on_continuous_and_logistic_nodes(clinic, clinic_worlds):
    assert clinic.query("pain", do={"treated": "yes"})["pain"] == approx(
        clinic_worlds("pain", {}, 1), abs=0.006
    )
    answer = clinic.query(["sex", "treated"], do={"risk": 2})
    assert answer == {
        "sex": approx({"f": 0.4, "m": 0.6}),
        "treated": approx(clinic_worlds("treated", {"risk": 2})),
    }
    assert answer.log_evidence == approx(0)


def test_do_on_the_command_line(fuel_gauge, run_dgm, tmp_path):
    fuel_gauge.save(model := tmp_path / "car.bif")

    def ask(*arguments):
        return CliRunner().invoke(query, [str(model), *arguments, "--json"], catch_exceptions=False).stdout

    assert json.loads(ask("fuel", "--do", "gauge=empty", "battery=flat")) == {
        "fuel": approx({"some": 0.9, "none": 0.1})
    }
    for arguments, message in [
        (["--do", "gauge=half"], "no state 'half'"),
        (["--do", "gauge=full", "--given", "gauge=full"], "both observed and set"),
        (["--do", "gauge=full", "--given", "fuel=some", "battery=flat"], "observed or imposed"),
    ]:
        with pytest.raises(dgm.InputError, match=message):
            ask(*arguments)
    dgm.fit(np.random.default_rng(0).normal(size=(30, 3)), "inverse", out=tmp_path / "run")
    assert "directed methods" in run_dgm("query", tmp_path / "run", "--do", "v1=0", status=2).stderr
