"""A mixture that predicts, scores and samples."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.blocks import computed
from bgmm.families import given
from bgmm.families.parameters import point_masses, with_atoms
from bgmm.families.protocol import BlockFamily
from bgmm.model import answers, file, prediction
from bgmm.model.density import Density
from bgmm.model.schema import Schema
from bgmm.support.arguments import as_seed, whole_number
from bgmm.support.arrays import Array
from bgmm.transforms.links import Link


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Density):
    """A joint Beta-Gaussian mixture, from `bgmm.fit`, `bgmm.load` or `from_parameters`.

    Attributes
    ----------
    weights : ndarray of shape (K,)
    noise_weight : float
        0 without a noise component. With `weights` it sums to 1.
    parameters : dict
        By block: `GaussianParameters`, `BetaParameters`, `CategoricalParameters` or a custom
        family's own record. Under the factor model they describe each cluster's columns, and
        `factors` gives the density.
    cluster_names : tuple of length K
        0 to K - 1, unless `known_labels` named some.
    structure : Structure
    schemas : dict of Schema
        Each block's columns; `columns` lists the modelled ones.
    background : dict or None
        The noise component, laid out like `parameters` with one cluster.
    families : dict
        Each block's family.
    transforms : tuple of Transform
        What is done to rows, in order, before the mixture sees them.
    latent : dict
        The clusters' parameters in the blocks that transforms make.
    factors : Factors or None
        The factor model's space, and each cluster's mean and scatter in it.
    covariates : Covariates or None
        Their `names`, `terms` and `effects`. The parameters, and `sample`, are then those of a row
        with average covariates.
    cohort : Cohort or None
        Summaries of the fitted rows, against which new ones are judged. Without them, as in a model
        from `from_parameters`, no row counts as far.
    """

    @classmethod
    def from_parameters(
        cls,
        weights: Any,
        *,
        means: Any = None,
        variances: Any = None,
        covariances: Any = None,
        alpha: Any = None,
        beta: Any = None,
        p_zero: Any = 0.0,
        p_one: Any = 0.0,
    ) -> Mixture:
        """Build a mixture from given parameters. Either block may be left out.

        Parameters
        ----------
        weights : array-like of shape (K,)
            Positive; they are scaled to sum to 1.
        means : array-like of shape (K, p), or (K,) for one column
            A DataFrame also names the columns.
        variances : array-like of shape (K, p), or (p,) if shared
        covariances : array-like of shape (K, p, p), or (p, p) if shared
            Instead of `variances`.
        alpha, beta : array-like of shape (K, q), or (K,) for one column
        p_zero, p_one : float or array-like of shape (K, q)

        Returns
        -------
        Mixture
        """
        shares = given.weights(weights)
        structure, blocks = given.blocks(
            len(shares), (means, variances, covariances), (alpha, beta, p_zero, p_one)
        )
        families = {name: block.family for name, block in blocks.items()}
        parameters = {name: block.parameters for name, block in blocks.items()}
        schemas = {
            name: _schema(block.table, block.parameters.means.shape[1])
            for name, block in blocks.items()
        }
        return cls(shares, 0.0, parameters, tuple(range(len(shares))), structure, schemas, families)

    def predict(
        self,
        gaussian: Any = None,
        beta: Any = None,
        *,
        covariates: Any = None,
        allow_absent: bool = False,
        rescale: bool = False,
        **custom: Any,
    ) -> Any:
        """Return each row's likeliest cluster, or -1 for noise and for a row far from all.

        A cohort that is off as a whole, as z-scored or unlogged values are, gets -1 throughout and
        a warning that names the cure.

        Parameters
        ----------
        gaussian, beta : DataFrame, Series, AnnData or array of shape (n, p), optional
            Named columns are matched by name. Missing cells and blocks are marginalised.
        covariates : DataFrame or Series, optional
            By row id. Needed if the model was fitted with them; other columns are ignored.
        allow_absent : bool
            Whether named columns that a table lacks count as missing.
        rescale : bool
            Whether to move each continuous column to the location and spread of the fitted one.
            That is right only for a cohort of similar make-up.
        **custom
            Further blocks, by name.

        Returns
        -------
        Series or ndarray of shape (n,)
            By row id if the input has ids.
        """
        tables = {"gaussian": gaussian, "beta": beta, **custom}
        return self._answer(answers.LABELS, tables, covariates, allow_absent, rescale)

    def predict_proba(
        self,
        gaussian: Any = None,
        beta: Any = None,
        *,
        covariates: Any = None,
        allow_absent: bool = False,
        rescale: bool = False,
        **custom: Any,
    ) -> Any:
        """Return the responsibilities, (n, K) or with the noise last (n, K + 1). See `predict`.

        They compare the components with each other, even for a row that is far from all. A cohort
        that is off as a whole raises a ValueError.
        """
        tables = {"gaussian": gaussian, "beta": beta, **custom}
        return self._answer(answers.RESPONSIBILITIES, tables, covariates, allow_absent, rescale)

    def score_samples(
        self,
        gaussian: Any = None,
        beta: Any = None,
        *,
        covariates: Any = None,
        allow_absent: bool = False,
        rescale: bool = False,
        **custom: Any,
    ) -> Any:
        """Return each row's log-density (n,), in the data's own units. See `predict`.

        With `rescale` it is that of the rescaled row, and so compares with the fitted rows'.
        """
        tables = {"gaussian": gaussian, "beta": beta, **custom}
        return self._answer(answers.LOG_DENSITY, tables, covariates, allow_absent, rescale)

    def score(self, gaussian: Any = None, beta: Any = None, **others: Any) -> float:
        """Return the mean log-density of the rows. It takes all that `predict` does."""
        return float(computed(self.score_samples(gaussian, beta, **others).mean()))

    def sample(self, n: int, random_state: Any = 0) -> tuple[Any, Any, Any]:
        """Draw rows.

        Parameters
        ----------
        n : int
        random_state : int, numpy.random.Generator or None

        Returns
        -------
        gaussian, beta : ndarray or DataFrame of shape (n, p), or None for an absent block
            DataFrames where the model's columns have names.
        labels : ndarray of shape (n,)
        """
        blocks, labels = self.sample_blocks(n, random_state)
        return blocks.get("gaussian"), blocks.get("beta"), labels

    def sample_blocks(self, n: int, random_state: Any = 0) -> tuple[dict[str, Any], Array]:
        """Draw rows like `sample`, and return every block by name, custom ones too, and labels."""
        rng = np.random.default_rng(as_seed(random_state))
        chances = np.append(self.weights, self.noise_weight)
        codes = rng.choice(len(chances), whole_number("n", n, 0), p=chances / chances.sum())
        drawn = self.draw(codes, rng)
        for transform in reversed(self.adjustments):
            drawn = transform.undo(drawn, rng)
        blocks = {name: self._presented(name, cells) for name, cells in drawn.items()}
        return blocks, self.component_names.to_numpy()[codes]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one versioned file, without pickle. `bgmm.load` reads it."""
        file.write(self, path)

    def __repr__(self) -> str:
        blocks = ", ".join(f"{len(names)} {name} columns" for name, names in self.columns.items())
        return f"Mixture({self.n_components} clusters; {blocks}; {self.structure.describe()})"

    def _answer(
        self,
        answer: answers.Answer,
        tables: dict[str, Any],
        covariates: Any,
        allow_absent: bool,
        rescale: bool,
    ) -> Any:
        return prediction.predict(
            self,
            tables,
            [answer],
            covariates=covariates,
            allow_absent=allow_absent,
            rescale=rescale,
        )[0]

    def draw(self, codes: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Draw each block's adjusted cells (n, p) from components given by position (n,)."""
        families, parameters, _ = self.independent_parts()
        noisy = codes == self.n_components
        drawn = {
            name: families[name].draw(block, codes[~noisy], rng)
            for name, block in parameters.items()
        }
        for space in self.projections:
            drawn = space.undo(drawn, rng)
        for name in (name for name in self.parameters if name not in parameters):
            cells = drawn[name]  # it gets exact 0s and 1s, as often as they were
            atoms, chances = point_masses(self.parameters[name])
            drawn[name] = with_atoms(cells, atoms, chances, codes[~noisy], rng)
        blocks = {name: np.empty((len(codes), drawn[name].shape[1])) for name in self.parameters}
        for name, cells in blocks.items():
            cells[~noisy] = drawn[name]
            if self.background:
                cells[noisy] = self.families[name].draw(
                    self.background[name], 0 * codes[noisy], rng
                )
        return blocks

    def _presented(self, name: str, cells: Array) -> Any:
        schema, values = self.schemas[name], self.sources[name].present(cells)
        return pd.DataFrame(values, columns=schema.modelled) if schema.named else values


def _schema(table: Sequence[Any], width: int) -> Schema:
    if isinstance(table, pd.DataFrame):
        return Schema(table.columns, True, np.arange(width))
    return Schema(pd.RangeIndex(width), False, np.arange(width))


def load(
    path: str | os.PathLike[str], *, families: Mapping[str, BlockFamily | Link] | None = None
) -> Mixture:
    """Read a mixture that `Mixture.save` or ``bgmm fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    families : dict of Family or Link, optional
        Your own families and links, by their blocks' names. The file holds only their parameters.

    Returns
    -------
    Mixture
        It predicts bit for bit as the saved one did.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format than this release reads.
    """
    return Mixture(**file.read(path, families or {}))
