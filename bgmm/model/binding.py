"""One block's terms, and the translation between their parameters and those that users read."""

from typing import Any

import numpy as np

from bgmm.arrays import Array, map_fields
from bgmm.engine.correlated import CorrelatedTerm, Multinormals
from bgmm.engine.independent import IndependentTerm
from bgmm.engine.layout import Layout
from bgmm.engine.shifted import ShiftedTerm
from bgmm.engine.term import Term, View
from bgmm.families.atoms import FLOOR, Atoms, Masses
from bgmm.families.base import SpreadPrior
from bgmm.families.beta import Shapes
from bgmm.families.gaussian import Gaussian, Normals, SphericalGaussian
from bgmm.model.parameters import BetaParameters, GaussianParameters
from bgmm.model.recipes import Recipe

_UNSEEN = 1e-6  # the probability of an atom that the fit never met, in its likeliest cluster
_NO_SHIFT = 1e-30  # a variance that stands for 0


class Binding:
    """A block's main term and, if any column has atoms, a second term for those.

    Terms hold parameters as (B, K, ...); users' records hold the B * K clusters in one axis.
    """

    def __init__(self, name: str, recipe: Recipe, shape: str, layout: Layout) -> None:
        self.name, self.family = name, recipe.family
        width = len(recipe.missing)
        self._atoms = np.empty((0, width)) if recipe.atoms is None else recipe.atoms.values
        present = ~np.isnan(self._atoms)
        self._kinds, self._columns = (np.flatnonzero(present.any(axis=a)) for a in (1, 0))
        view = View(name, recipe.missing | present.any(axis=0), hidden=self._atoms)
        self.terms = [self._main_term(recipe, view, shape, layout)]
        if recipe.atoms is not None and present.any():
            used = np.ix_(self._kinds, self._columns)
            family = Atoms(self._atoms[used], recipe.atoms.shares[used], recipe.atoms.strength)
            view = View(name, recipe.missing[self._columns], self._columns)
            self.terms.append(IndependentTerm(family, view, layout))

    def publish(self, parameters: list[Any]) -> Any:
        """Convert the terms' parameters to a record for users."""
        main = parameters[0]
        if isinstance(main, Multinormals):
            main = Normals(main.means, main.covariances[main.matrices])
        main = map_fields(lambda a: a.reshape(-1, *a.shape[2:]), main)
        if self.name not in ("gaussian", "beta"):
            return main
        chances = np.zeros((len(main[0]), *self._atoms.shape))
        for masses in parameters[1:]:
            own = masses.atoms.reshape(len(self._kinds), len(chances), -1).swapaxes(0, 1)
            chances[:, self._kinds[:, None], self._columns] = own
        chances[:, np.isnan(self._atoms)] = 0.0
        if isinstance(main, Shapes):
            return BetaParameters(
                *main, chances[:, 0], chances[:, 1], self._atoms[2:], chances[:, 2:]
            )
        if isinstance(self.terms[0], ShiftedTerm):
            return self._with_shifts(ShiftedTerm.split(main), chances)
        return GaussianParameters(*self._in_data_units(*main), self._atoms, chances)

    def adopt(self, public: Any) -> list[Any]:
        """Convert a user's record to the terms' parameters, as a batch of one."""
        if isinstance(public, tuple):
            return [map_fields(lambda a: a[None], public)]
        if isinstance(public, BetaParameters):
            main: Any = Shapes(public.alpha[None], public.beta[None])
        else:
            main = self._standardised(public)
        return [main, self._masses(public)] if len(self.terms) > 1 else [main]

    def _main_term(self, recipe: Recipe, view: View, shape: str, layout: Layout) -> Term:
        if self.name == "gaussian" and isinstance(self.family, Gaussian):
            if shape == "correlated":
                correlation = (
                    recipe.correlation() if recipe.correlation else np.eye(len(view.gappy))
                )
                return CorrelatedTerm(self.family, correlation, view, layout)
            if shape == "shifted":
                if recipe.shifts is None:  # the scale is that of the shifts already
                    return ShiftedTerm(self.family, 0, view, layout)
                own = recipe.shifts.loadings
                self.family = _rescaled(self.family, own.steps, Gaussian)
                return ShiftedTerm(self.family, own.n_free, view, layout)
            if shape == "spherical":  # a sphere in separately scaled columns is another model
                common = np.full(len(view.gappy), np.sqrt(np.mean(self.family.scale**2)))
                self.family = _rescaled(self.family, common, SphericalGaussian)
        return IndependentTerm(self.family, view, layout)

    def _units(self) -> tuple[Array, Array]:
        assert isinstance(self.family, Gaussian)
        return self.family.centre, self.family.scale

    def _in_data_units(self, means: Array, spreads: Array) -> tuple[Array, Array, Array | None]:
        """Return means, variances and matrices, given either variances or matrices."""
        centre, scale = self._units()
        if spreads.ndim == 2:
            return centre + scale * means, spreads * scale**2, None
        matrices = (spreads + spreads.swapaxes(1, 2)) / 2 * np.outer(scale, scale)
        return centre + scale * means, np.einsum("kjj->kj", matrices).copy(), matrices

    def _with_shifts(self, parts: tuple[Normals, Normals], chances: Array) -> GaussianParameters:
        (own, shift), scale = parts, self._units()[1]
        whole = self._in_data_units(own.means + shift.means, own.variances + shift.variances)
        shifts = shift.means * scale, shift.variances * scale**2
        return GaussianParameters(*whole, self._atoms, chances, *shifts)

    def _shift_of(self, public: GaussianParameters) -> Normals:
        """Return the shift's Gaussian (1, K, 1). Where there is none, it is pinned to 0."""
        scale, zeros = self._units()[1], np.zeros((1, len(public.means), 1))
        if public.shift_means is None or public.shift_variances is None:
            return Normals(zeros, zeros + _NO_SHIFT)
        shift = Normals(public.shift_means / scale, public.shift_variances / scale**2)
        return map_fields(lambda own: own.mean(axis=1)[None, :, None], shift)

    def _standardised(self, public: GaussianParameters) -> Normals | Multinormals:
        centre, scale = self._units()
        means = ((public.means - centre) / scale)[None]
        if isinstance(self.terms[0], CorrelatedTerm):
            own = np.arange(means.shape[1])[None]
            return Multinormals.of(means, own, public.covariances / np.outer(scale, scale))
        if isinstance(self.terms[0], ShiftedTerm):
            rest = public.unshifted()
            cells = Normals(
                ((rest.means - centre) / scale)[None], (rest.variances / scale**2)[None]
            )
            return ShiftedTerm.join(cells, self._shift_of(public))
        return Normals(means, (public.variances / scale**2)[None])

    def _masses(self, public: GaussianParameters | BetaParameters) -> Masses:
        values, chances = (a[..., self._columns] for a in public.point_masses())
        wanted = self._atoms[np.ix_(self._kinds, self._columns)]
        atoms = np.einsum("abp,kbp->akp", wanted[:, None] == values, chances)
        if isinstance(public, BetaParameters):
            # A 0 that the fit never met speaks for the clusters that lean towards 0; so for a 1.
            odds = (public.alpha / public.beta)[:, self._columns] ** np.sign(wanted - 0.5)[:, None]
            atoms = np.where(atoms > 0, atoms, _UNSEEN * odds / odds.max(axis=1, keepdims=True))
        rest = np.maximum(1 - chances.sum(axis=1), FLOOR)
        return Masses(np.where(atoms > 0, atoms, FLOOR)[:, None], rest[None])


def _rescaled(family: Gaussian, scale: Array, kind: type[Gaussian]) -> Gaussian:
    """Standardise the columns by another scale (p,), and keep the prior as it is in the data."""
    ratio, (strength, variance, floor) = (family.scale / scale) ** 2, family.prior
    prior = SpreadPrior(strength, variance * ratio, floor * ratio)
    return kind(family.centre, scale, prior, family.luck)
