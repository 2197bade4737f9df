import subprocess
import sys

import pytest

import bgmm
from bgmm import methods
from bgmm.cli.arguments import FILE_OPTIONS, FIT_OPTIONS
from bgmm.cli.wording import in_flags
from bgmm.families.catalog import BUILT_IN
from bgmm.search.criteria import CRITERIA

SPECIAL = {"custom", "covariates", "top_variable"}  # these flags name files, or have twins


@pytest.mark.parametrize("command", [[], ["fit"], ["predict"]])
def test_help_has_examples_and_imports_nothing_heavy(command):
    line = [sys.executable, "-X", "importtime", "-m", "bgmm", *command, "--help"]
    run = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {entry.rpartition("|")[2].strip() for entry in run.stderr.splitlines()}
    assert "bgmm.cli" in imported and not imported & {"numpy", "numba", "pandas"}
    assert "examples:\n  bgmm " in run.stdout


def test_every_python_option_has_a_flag():
    assert FIT_OPTIONS.keys() == bgmm.fit.__kwdefaults__.keys() - SPECIAL
    assert bgmm.read_table.__kwdefaults__.keys() - FILE_OPTIONS.keys() == {"unique_ids"}


def test_help_lists_every_choice(shell):
    words = shell.succeed("fit --help").replace(",", " ").split()
    assert {*methods.METHODS, *CRITERIA, *methods.COVARIANCES, *methods.STARTS, *BUILT_IN} <= {
        *words
    }


@pytest.mark.parametrize(
    ("python", "command_line"),
    [
        ("more starts (n_init), or method='auto'", "more starts (--n-init), or --method auto"),
        ("or pass rescale=True (on the command line, --rescale)", "or add --rescale"),
        ("by id as covariates= (on the command line, --covariates)", "by id as --covariates"),
        ("such as numpy.log2(counts + 1).", "such as log2(count + 1)."),
        ("with top_variable=, pass the data as a map or a Dask array,", "with --top-variable,"),
        ("Try select_columns=False", "Try --select-columns no"),
        (
            "a/n_init.csv, 'max_iter': Raise max_iter.",
            "a/n_init.csv, 'max_iter': Raise --max-iter.",
        ),
    ],
)
def test_cures_name_flags_and_leave_the_users_words(python, command_line):
    assert in_flags(python) == command_line
