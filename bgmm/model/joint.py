"""The product of all blocks' terms, and its parameters in the data's units."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from bgmm.em.product import Coefficients, Estimate, Product
from bgmm.em.term import Layout, Term
from bgmm.support.arrays import Array


class Joint:
    """Blocks that are independent given the cluster.

    Parameters
    ----------
    builders : mapping
        For each block, a function from a `Layout` to its terms.
    background : mapping, optional
        Each block's parameters in the noise component, if any fit may have one.
    hard : collection of str
        The blocks with hard updates. With "weights" among them, everything is hard.
    """

    def __init__(
        self,
        builders: Mapping[str, Callable[[Layout], list[Term]]],
        background: Mapping[str, Any] | None = None,
        hard: Collection[str] = (),
    ) -> None:
        layout, terms, self._names = Layout(), list[Term](), list(builders)
        for name in sorted(builders, key=lambda name: name in hard):
            if name in hard or "weights" in hard:
                layout.harden(weights_too="weights" in hard)
            terms += builders[name](layout)
        self._terms = terms
        self.product = Product(terms, layout, self._standardise(background) if background else None)

    def parameters(self, estimate: Estimate) -> dict[str, Any]:
        """Return each block's parameters as users read them, with B * K clusters."""
        records: dict[str, Any] = dict.fromkeys(self._names)
        for term, update in zip(self._terms, estimate.updates, strict=True):
            name = term.view.block
            records[name] = term.to_data_units(update.parameters, records[name])
        return records

    def coefficients(
        self, weights: Array, noise_weight: float, parameters: Mapping[str, Any]
    ) -> Coefficients:
        """Express one mixture for a pass."""
        every = (
            np.append(weights, noise_weight) if self.product.n_spare else weights / weights.sum()
        )
        return self.product.coefficients(every[None], self._standardise(parameters))

    def _standardise(self, parameters: Mapping[str, Any]) -> list[Any]:
        return [term.from_data_units(parameters[term.view.block]) for term in self._terms]
