import numpy as np
import pytest

import bgmm
from experiments.benchmark.__main__ import main
from experiments.benchmark.plain_em import plain_em


def test_the_plain_peer_does_the_same_work():
    shapes = {"alpha": [[2, 0.5], [5, 3]], "beta": [[4, 0.7], [2, 3]]}
    start = bgmm.Mixture.from_parameters([1, 2], means=[[0, 1], [1, 0]], variances=1, **shapes)
    gaussian, beta, _ = start.sample(400)
    ours = bgmm.fit(
        gaussian, beta, init=start, method="BGMMs", covariance="diag", tol=0, max_iter=6
    )
    assert plain_em(gaussian, beta, start, 6) == pytest.approx(ours.log_likelihood, rel=1e-10)
    assert not np.isclose(plain_em(gaussian, beta, start, 0), ours.log_likelihood)


def test_a_section_prints_its_table(capsys):
    main(["--quick", "--only", "resampling"])
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[4:6]] == [
        "clear",
        "overlapping",
    ]
