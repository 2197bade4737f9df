import os
import shutil
import subprocess
import sys
from pathlib import Path

import bgmm

OUTPUTS = {
    "labels.csv",
    "responsibilities.csv",
    "criteria.csv",
    "levels.csv",
    "model.npz",
    "summary.txt",
    "factor_loadings.csv",
    "factor_scores.csv",
    "factor_variance.csv",
    "markers.csv",
    "parameters.csv",
    "stability.csv",
}


def test_a_fit_needs_no_writable_package_or_home(shell, tmp_path):
    # Permissions do not bind root, but no one can make a folder where a file is.
    package, home = tmp_path / "site" / "bgmm", tmp_path / "home"
    shutil.copytree(Path(bgmm.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    home.touch()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(package.parent)}
    line = [sys.executable, "-m", "bgmm", "fit", "--gaussian", "e.csv", "-k", "3", "--out", "out"]
    run = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert {path.name for path in Path("out").iterdir()} == OUTPUTS | {"report.html"}
    assert "<html" in Path("out/report.html").read_text("utf-8")
