"""What the clusters of a mixture share."""

from typing import NamedTuple

AUTO, FACTOR = "auto", "factor"
COVARIANCES = (
    "tied_diag",
    "diag",
    "spherical",
    "shifted_tied_diag",
    "shifted_diag",
    "tied",
    "full",
)
# Each covariance that the clusters share, and its counterpart that they do not
UNTIED = {"tied_diag": "diag", "shifted_tied_diag": "shifted_diag", "tied": "full"}


def is_factor_model(covariance: str | None) -> bool:
    """Say whether a fit's or a block's `covariance` names the factor model."""
    return covariance == FACTOR


class Structure(NamedTuple):
    """A model's form, apart from K. A setting is None where no block has it."""

    covariance: str | None = None
    beta_precision: str | None = None
    select_columns: bool | str = False
    noise: bool = False
    equal_weights: bool = False

    @property
    def has_two_levels(self) -> bool:
        """Whether each selected column parts the clusters into just two groups."""
        return self.select_columns == "two_level"

    def untied(self, covariance: bool, precision: bool) -> Structure:
        """Return the structure with each cluster's own variances, Beta precisions or both."""
        free = UNTIED.get(self.covariance or "", self.covariance) if covariance else self.covariance
        is_free = precision and self.beta_precision
        return self._replace(
            covariance=free, beta_precision="free" if is_free else self.beta_precision
        )

    def describe(self) -> str:
        """Return the structure in words."""
        parts = {
            f"{self.covariance} covariance": self.covariance,
            f"{self.beta_precision} Beta precision": self.beta_precision,
            "selected columns": self.select_columns,
            "two levels in each": self.has_two_levels,
            "a noise component": self.noise,
            "equal weights": self.equal_weights,
        }
        return ", ".join(words for words, present in parts.items() if present) or "free parameters"
