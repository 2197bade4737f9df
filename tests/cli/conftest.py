import shlex
from typing import NamedTuple

import pandas as pd
import pytest

import bgmm
from bgmm.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


class Shell:
    """Runs commands in a folder that holds e.csv and m.csv."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit:
            status = exit.code
        return Run(status, *self._capsys.readouterr())

    def succeed(self, line):
        run = self.run(line)
        assert run.status == 0, run.err
        return run.out

    def fail(self, line):
        run = self.run(line)
        assert (run.status, run.out) == (2, "")
        return run.err

    @staticmethod
    def labels(folder):
        return pd.read_csv(f"{folder}/labels.csv", index_col="id")["cluster"]


@pytest.fixture
def tables():
    return bgmm.datasets.make_synthetic(60, n_genes=6, n_cpgs=4, informative=1)


@pytest.fixture
def shell(tables, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tables[0].to_csv("e.csv")
    tables[1].to_csv("m.csv")
    return Shell(capsys)


@pytest.fixture
def quick_report(monkeypatch):
    """Skip the report's pictures and most refits, which take far longer than these fits."""
    stability = bgmm.FitResult.stability
    monkeypatch.setattr(
        bgmm.FitResult, "stability", lambda self, n, **more: stability(self, min(n, 5), **more)
    )
    monkeypatch.setattr(bgmm.FitResult, "report", lambda _, path, **__: path.write_text(""))
