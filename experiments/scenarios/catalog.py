"""Find scenarios by name, among the built-in ones or in a user's file."""

from pathlib import Path

from experiments.scenarios.model import Scenario
from experiments.scenarios.parsing import VARIANT_MARK, read_scenarios

BUILT_IN = {
    "all": "paper.toml",
    "hard": "hard.toml",
    "realistic": "realistic.toml",
    "plain": "plain.toml",
}


def load_scenarios(selector: str = "all", config: str | Path | None = None) -> list[Scenario]:
    """Select scenarios.

    Parameters
    ----------
    selector : str
        A scenario's name ("GB+GG"), a block's or a variant's name ("GG" or "purity": every
        scenario that has it), "all" (the paper's six, or all in `config`), "hard", "realistic"
        or "plain".
    config : path, optional
        A scenario file to use in place of the built-in ones.
    """
    built_in = {name: Path(__file__).with_name(file) for name, file in BUILT_IN.items()}
    files = built_in if config is None else {"all": Path(config)}
    if selector in files:
        return read_scenarios(files[selector])
    groups = {name: read_scenarios(path) for name, path in files.items()}
    known = [scenario for group in groups.values() for scenario in group]
    named = [scenario for scenario in known if scenario.name == selector]
    selected = named or [scenario for scenario in known if selector in _parts(scenario)]
    if not selected:
        names = ", ".join(dict.fromkeys([*groups, *map(variant_name, known)]))
        raise ValueError(f"unknown scenario {selector!r}; use a block's name or one of: {names}")
    return selected


def variant_name(scenario: Scenario) -> str:
    """The name of a scenario's variant, or its own if it has none."""
    return scenario.name.partition(VARIANT_MARK)[0]


def _parts(scenario: Scenario) -> list[str]:
    return [variant_name(scenario), *(block.name for block in scenario.blocks)]
