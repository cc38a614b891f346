import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm


@given(seed=st.integers(0, 1000), others=st.integers(0, 6))
def test_is_the_correlation_of_regression_residuals(seed, others):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((30, 8)) @ rng.standard_normal((8, 8))
    design = np.c_[np.ones(30), x[:, 2 : 2 + others]]
    residuals = x[:, :2] - design @ np.linalg.lstsq(design, x[:, :2])[0]
    found = dgm.partial_correlation(x * np.logspace(-9, 9, 8), 0, 1, given=range(2, 2 + others))
    assert found == pytest.approx(np.corrcoef(residuals.T)[0, 1], abs=1e-9)


@pytest.fixture
def frame():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((20, 3)), columns=["a", "b", "age"])
    return frame.assign(
        months=12 * frame.age, one=0.1, label="text", big=np.inf, gaps=frame.age.where(frame.index > 3)
    )


def test_names_collinear_sets_and_gaps(frame):
    expected = dgm.partial_correlation(frame, "a", "b", "age")
    assert dgm.partial_correlation(frame, "a", "b", {"age", "months", "one"}) == pytest.approx(expected)
    expected = dgm.partial_correlation(frame[4:], "a", "b", ["age"])
    assert dgm.partial_correlation(frame, "a", "b", ["gaps"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", "z"), "no column 'z'"),
        (("a", "b", ["a"]), "different"),
        (("a", "label"), "needs numbers"),
        (("a", "big"), "infinite"),
        (("a", "one"), "'one' is constant"),
        (("a", "months", ["age"]), "determine it"),
    ],
)
def test_bad_input_is_refused(frame, arguments, message):
    with pytest.raises(dgm.InputError, match=message):
        dgm.partial_correlation(frame, *arguments)
