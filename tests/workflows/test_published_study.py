import re
from pathlib import Path

import numpy as np

from workflows.published_study import figures, study
from workflows.published_study.report import write_report


def test_the_envelopes_rise_to_the_function():
    x, gaps = np.linspace(-4, 4, 41), []
    for gamma in figures.GAMMAS:
        moreau, forward_backward = (
            figures.moreau_envelope(x, gamma),
            figures.forward_backward_envelope(x, gamma),
        )
        assert (forward_backward <= moreau + 1e-9).all() and (moreau <= figures.objective(x) + 1e-9).all()
        gaps.append((figures.objective(x) - forward_backward).max())
    assert gaps[0] > gaps[1] > gaps[2] and gaps[2] < 0.1


def test_a_tiny_study_writes_its_page(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "OBSERVATIONS", 400)
    tiny = study.Study("tiny", {100: 1}, 100, 1)
    study.run_data_set(tiny, tmp_path, 100, 0, workers=1)
    page = write_report(tiny, tmp_path, tmp_path).read_text(encoding="utf-8")
    errors = [float(error) for error in re.findall(r"(?:known|estimated|sampler) \| ([\d.]+)", page)]
    assert len(errors) == 3 and max(errors) < 20
    assert len(list((tmp_path / "images").glob("*.png"))) == 2


def test_the_job_array_covers_the_full_study():
    script = Path(study.__file__).with_name("full.sbatch").read_text()
    assert f"--array=0-{len(study.FULL.data_sets) - 1}\n" in script
