"""Point masses: the exact 0 and 1 of a Beta column, or a spike of tied values in any column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.term import Layout, Term, View
from bgmm.families.exponential import ExponentialFamily, Moments
from bgmm.families.independent import IndependentTerm
from bgmm.support.arrays import Array

FLOOR = 1e-10  # of any probability, so that a value new to a cluster keeps a finite density


class Masses(NamedTuple):
    """Probabilities (A, B, K, p) of each of A atoms, and (B, K, p) of any other value."""

    atoms: Array
    rest: Array


@dataclass(eq=False)
class Atoms(ExponentialFamily):
    """Which of its column's atoms a cell equals, if any. Another family models the other cells.

    Attributes
    ----------
    values : ndarray of shape (A, p)
        NaN where a column has fewer atoms.
    shares : ndarray of shape (A, p)
        The atoms' frequencies over all rows, towards which the prior pulls.
    strength : float
        The prior counts as this many rows in each cluster.
    """

    values: Array
    shares: Array
    strength: float

    def __post_init__(self) -> None:
        self._rest = np.maximum(1 - self.shares.sum(axis=0), 0)
        self.n_free = (self.shares > 0).sum(axis=0) - (self._rest < FLOOR)

    def statistics(self, x: Array) -> list[Array]:
        """Return an indicator for each atom."""
        return [x == value for value in self.values]

    def estimate(self, moments: Moments) -> Masses:
        """Return the weighted frequencies."""
        counts, means, _ = moments
        pulled = counts * means + self.strength * self.shares[:, None, None]
        atoms = np.maximum(pulled / (counts + self.strength), FLOOR)
        rest = np.maximum(1 - atoms.sum(axis=0), FLOOR)
        total = rest + atoms.sum(axis=0)
        return Masses(atoms / total, rest / total)

    def natural(self, parameters: Masses) -> tuple[list[Array], Array]:
        """Return each atom's log odds against the rest."""
        log_rest = np.log(parameters.rest)
        return list(np.log(parameters.atoms) - log_rest), -log_rest

    def log_prior(self, parameters: Masses) -> Array | None:
        """Return the log-likelihood of the prior's rows."""
        if not self.strength:
            return None
        atoms = np.einsum("ap,abkp->bkp", self.shares, np.log(parameters.atoms))
        return self.strength * (atoms + self._rest * np.log(parameters.rest))

    @classmethod
    def needed_by(cls, parameters: Any, cells: Array) -> Atoms:
        """Return the atoms that given parameters have, or that new cells (n, p) hold."""
        values, chances = parameters.point_masses()
        needed = chances.any(axis=0)
        for row, atoms in zip(needed, values, strict=True):
            row |= (cells == atoms).any(axis=0)
        return cls(np.where(needed, values, np.nan), chances.mean(axis=0), 0.0)


class AtomsTerm(IndependentTerm):
    """The point masses of a block, in the columns that have any."""

    def __init__(self, atoms: Atoms, view: View, layout: Layout) -> None:
        self._all, present = atoms.values, ~np.isnan(atoms.values)
        self._kinds, self._columns = (np.flatnonzero(present.any(axis=axis)) for axis in (1, 0))
        used = np.ix_(self._kinds, self._columns)
        self._used = atoms.values[used]
        narrowed = view._replace(has_missing=view.has_missing[self._columns], columns=self._columns)
        super().__init__(Atoms(self._used, atoms.shares[used], atoms.strength), narrowed, layout)

    def to_data_units(self, estimate: Masses, so_far: Any) -> Any:
        """Add the point masses to the record of the other cells."""
        masses = estimate.atoms.reshape(len(self._kinds), -1, len(self._columns)).swapaxes(0, 1)
        chances = np.zeros((len(masses), *self._all.shape))
        chances[:, self._kinds[:, None], self._columns] = masses
        chances[:, np.isnan(self._all)] = 0.0
        return so_far.with_point_masses(self._all, chances)

    def from_data_units(self, parameters: Any) -> Masses:
        """Look up each atom's probability."""
        values, chances = (field[..., self._columns] for field in parameters.point_masses())
        atoms = np.einsum("abp,kbp->akp", self._used[:, None] == values, chances)
        atoms = np.where(atoms > 0, atoms, parameters.unseen_masses(self._used, self._columns))
        rest = np.maximum(1 - chances.sum(axis=1), FLOOR)
        return Masses(np.where(atoms > 0, atoms, FLOOR)[:, None], rest[None])


def inflated(
    continuous: Callable[[View], Term], atoms: Atoms, view: View, layout: Layout
) -> list[Term]:
    """Return a term for a block's ordinary cells and, if it has point masses, one for those."""
    has_atoms = ~np.isnan(atoms.values).all(axis=0)
    rest = continuous(view._replace(has_missing=view.has_missing | has_atoms, hidden=atoms.values))
    return [rest, AtomsTerm(atoms, view, layout)] if has_atoms.any() else [rest]
