import shlex

from dgm.results.pictures.words import command


def test_the_command_to_repeat_a_run_is_quoted():
    options = {"drop": ["a b", "$(c)"], "transpose": True, "l1_ratio": 0.5}
    line = command({"method": "glasso", "seed": 3, "data": "my data.csv", "options": options})
    assert "'$(c)'" in line
    assert shlex.split(line)[2:] == [
        *["my data.csv", "--out", "RUN", "--method", "glasso", "--seed", "3"],
        *["--drop", "a b", "--drop", "$(c)", "--transpose", "--l1-ratio", "0.5"],
    ]
