import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from bgmm.support.agreement import adjusted_rand_index
from experiments import peers
from experiments.accuracy import __main__ as command
from experiments.accuracy import checks, scores
from experiments.accuracy.peers import Peer
from experiments.benchmark import real
from experiments.corpus import read_corpus
from experiments.scenarios import draw_replicate, load_scenarios

DATA = draw_replicate(load_scenarios("GB+GG")[0], 0, 0)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """Two tables of three clear clusters, whose files list the rows in different orders."""
    labels = pd.DataFrame({"label": DATA.labels}).iloc[5:]
    for name, blocks in {"both": ["gaussian", "beta"], "classic_crabs": ["gaussian"]}.items():
        (folder := tmp_path / "corpus" / name).mkdir(parents=True)
        labels.to_csv(folder / "labels.csv")
        for seed, block in enumerate(blocks):
            cells = pd.DataFrame(getattr(DATA, block)).sample(frac=1, random_state=seed)
            cells.to_csv(folder / f"{block}.csv.gz")
    (tmp_path / "corpus/index.csv").write_text("name,cohort\nboth,a\nclassic_crabs,b\n")
    monkeypatch.setenv("BGMM_DATA", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("kmeans", "sklearn"),
        ("leiden", "leidenalg"),
        ("consensus", "consensusclustering"),
        ("snf", "snf"),
    ],
)
def test_each_peer_finds_clear_clusters(name, module):
    pytest.importorskip(module)
    labels = getattr(peers, name)(DATA.gaussian, DATA.beta, range(1, 7), 0)
    assert adjusted_rand_index(labels, DATA.labels) > 0.95


def test_the_command_scores_each_method_and_runs_a_peer_once(corpus, monkeypatch, capsys):
    def lump(gaussian, *rest):
        calls.append(gaussian)
        return np.zeros(len(gaussian), int)

    calls, arguments = [], ["--only", "real", "--cache", str(corpus / "cache")]
    peers = Peer("lump", lump, "numpy", ""), Peer("other", lump, "no-such-package", "")
    monkeypatch.setattr(command, "PEERS", peers)
    command.main(arguments)
    command.main([*arguments, "--only", "real", "twins", "repeatability"])
    printed = capsys.readouterr().out
    assert len(calls) == 2
    assert "| both | guided | 3 | 1.00 (3) | 0.00 (1) |" in printed
    assert "| classic\\_crabs | held aside |" in printed
    assert "no-such-package is not installed" in printed
    assert "| 2 | 1.000 | 2 |" in printed


def test_the_command_says_what_data_it_needs(refusal, monkeypatch):
    monkeypatch.delenv("BGMM_DATA", raising=False)
    assert "set BGMM_DATA" in refusal(command.main)


def test_a_twin_keeps_the_means_and_covariance_and_loses_the_clusters(corpus):
    table, rng = next(read_corpus(corpus)), np.random.default_rng(0)
    twins = [checks.twin(table, rng) for _ in range(200)]
    cloud = np.vstack([np.hstack([gaussian, logit(beta)]) for gaussian, beta in twins])
    cells = np.hstack([table.gaussian, logit(table.beta)])
    cloud, cells = ((own - cells.mean(axis=0)) / cells.std(axis=0) for own in (cloud, cells))
    np.testing.assert_allclose(cloud.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(cloud.T), np.cov(cells.T), atol=0.05)
    np.testing.assert_allclose((cloud**4).mean(axis=0), 3, atol=0.3)


def test_intervals_resample_cohorts_and_losses_name_the_table():
    cases = [("a1", "a", 0.9), ("a2", "a", 0.9), ("a3", "a", 0.9), ("b", "b", 0.1)]
    rows = pd.DataFrame(
        [(t, c, m, ari) for t, c, ours in cases for m, ari in [("bgmm", ours), ("peer", 0.5)]],
        columns=["table", "cohort", "method", "ARI"],
    ).assign(joint=False, classes=2, K=2)
    lead = scores.leads(rows).iloc[0]
    assert (lead["all (4)"], lead["ahead on"], lead["behind on"]) == ("0.20 (-0.40, 0.40)", 3, 1)
    assert scores.losses(rows)["table"].tolist() == ["b"]


def test_the_benchmark_names_the_tables_on_which_we_are_slower(corpus, monkeypatch):
    times = {"both": (2.0, 1.0), "classic_crabs": (1.0, 8.0)}

    def fixed_times(table, with_mclust):
        ours, peer = times[table.name]
        return {"seconds": ours, "mclust seconds": peer, "speed-up": peer / ours}

    monkeypatch.setattr(real, "mclust_version", lambda: "6")
    monkeypatch.setattr(real, "_times", fixed_times)
    *_, mean, slower, _ = real.measure()
    assert (mean["speed-up"], slower["table"]) == ("2", "slower on: both")
