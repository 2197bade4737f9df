"""Compare `factors()` with MOFA (pip install mofapy2) on a real table."""

import argparse
import contextlib
import io
import time
from collections.abc import Sequence

import numpy as np
from scipy.special import logit

import bgmm
from experiments.command_line import short_errors
from experiments.corpus import data_folder, read_corpus

N_FACTORS, N_LEADING = 10, 5
_EDGE = 1e-3  # keeps the logits of exact 0s and 1s finite


def mofa_scores(views: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """MOFA's factors (n, q) by falling variance, with its default priors and convergence."""
    from mofapy2.run.entry_point import entry_point

    with contextlib.redirect_stdout(io.StringIO()):
        mofa = entry_point()
        mofa.set_data_options(scale_views=True)
        mofa.set_data_matrix([[view] for view in views], likelihoods=["gaussian"] * len(views))
        mofa.set_model_options(factors=N_FACTORS)
        mofa.set_train_options(seed=seed, quiet=True)
        mofa.build()
        mofa.run()
    order = np.argsort(-mofa.model.calculate_variance_explained()[0].sum(axis=0))
    return mofa.model.nodes["Z"].getExpectation()[:, order]


def explained(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The R² (m,) of each target (n, m) on all the scores (n, q)."""
    design = np.column_stack([np.ones(len(scores)), scores])
    residuals = targets - design @ np.linalg.lstsq(design, targets)[0]
    return 1 - residuals.var(axis=0) / targets.var(axis=0)


def main(arguments: Sequence[str] | None = None) -> None:
    """Print both times, and how much of MOFA's leading factors ours explain."""
    parser = argparse.ArgumentParser("python -m experiments.factors", description=__doc__)
    parser.add_argument("--table", default="tcga_brca", help="a joint table (default: tcga_brca)")
    parser.add_argument("--seed", type=int, default=1, help="MOFA's (default: 1)")
    options = parser.parse_args(arguments)
    with short_errors(parser):
        if (folder := data_folder()) is None:
            raise ValueError("set BGMM_DATA to the folder of real tables")
        table = next((one for one in read_corpus(folder) if one.name == options.table), None)
        if table is None or table.gaussian is None or table.beta is None:
            raise ValueError(f"{folder} has no table {options.table!r} with both blocks")
    bgmm.fit(table.gaussian, table.beta, n_jobs=1)  # loads the compiled kernels
    start = time.process_time()
    ours = bgmm.fit(table.gaussian, table.beta, n_jobs=1).factors(N_FACTORS).scores.to_numpy()
    middle = time.process_time()
    theirs = mofa_scores([table.gaussian, logit(table.beta.clip(_EDGE, 1 - _EDGE))], options.seed)
    end = time.process_time()
    print(f"CPU seconds: fit and factors {middle - start:.2f}, MOFA {end - middle:.1f}")
    print("R² of MOFA's leading factors:", explained(theirs[:, :N_LEADING], ours).round(3))


if __name__ == "__main__":
    main()
