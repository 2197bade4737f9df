"""What is to be run: procedures, scenarios and a seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from experiments.harness.procedures import Procedure
from experiments.harness.provenance import describe, digest, peer_software, software
from experiments.scenarios import Scenario


@dataclass(frozen=True, eq=False)
class Arm:
    """One procedure on the first `reps` replicates of one scenario.

    Attributes
    ----------
    scenario : Scenario
    procedure : Procedure
    reps : int
    score_labels : bool
        Whether to compare the chosen partition with the true one, as well as the chosen K.
    """

    scenario: Scenario
    procedure: Procedure
    reps: int
    score_labels: bool = False

    @cached_property
    def definition(self) -> dict[str, Any]:
        """What decides a replicate's outcome. `reps` does not, so raising it reuses results."""
        return {
            "scenario": describe(self.scenario),
            "procedure": describe(self.procedure),
            "score_labels": self.score_labels,
        }


@dataclass(frozen=True, eq=False)
class Study:
    """Arms that share a seed, and so see the same data wherever they share a scenario."""

    arms: Sequence[Arm]
    seed: int

    @cached_property
    def software(self) -> dict[str, str]:
        """The code that its outcomes depend on."""
        return software() if any(arm.procedure.uses_bgmm for arm in self.arms) else peer_software()

    def key(self, arm: Arm) -> str:
        """The name under which an arm's outcomes are stored."""
        return digest([arm.definition, self.seed, self.software])

    @cached_property
    def configuration(self) -> dict[str, Any]:
        """Everything that decides the outcomes."""
        arms = {self.key(arm): arm.definition for arm in self.arms}
        return {"seed": self.seed, "software": self.software, "arms": arms}

    def distinct_arms(self) -> list[Arm]:
        """Of arms that differ only in `reps`, the longest."""
        by_length = sorted(self.arms, key=lambda arm: arm.reps)
        return list({self.key(arm): arm for arm in by_length}.values())

    def default_folder(self, prefix: str) -> Path:
        """A folder under results/ that is named for the configuration."""
        return Path("results", f"{prefix}-seed{self.seed}-{digest(self.configuration)}")
