from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from experiments import peers
from experiments.accuracy import __main__ as command
from experiments.accuracy import checks, scores
from experiments.accuracy.peers import Peer, Trial, cached_answer
from experiments.benchmark import real
from experiments.corpus import SEEDS, read_corpus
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
def test_each_peer_finds_clear_clusters_and_obeys_a_given_k(name, module):
    pytest.importorskip(module)
    labels = getattr(peers, name)(DATA.gaussian, DATA.beta, range(1, 7), 0)
    assert adjusted_rand_index(labels, DATA.labels) > 0.95
    for k in (3, 5):
        assert len(set(getattr(peers, name)(DATA.gaussian, DATA.beta, [k], 0))) == k


@pytest.fixture
def calls():
    """The Gaussian block, the values of K and the seed of each call, by method."""
    return {"bgmm": [], "lump": []}


@pytest.fixture
def lump(calls):
    def cluster(gaussian, beta, candidates, seed):
        calls["lump"].append((gaussian, list(candidates), seed))
        return np.zeros(len(gaussian), int)

    return Peer("lump", cluster, "numpy", "")


@pytest.fixture
def run(corpus, lump, monkeypatch, capsys):
    def printed(*arguments):
        command.main(["--cache", str(corpus / "cache"), "--only", *arguments])
        return capsys.readouterr().out

    absent = lump._replace(name="other", package="no-such-package")
    monkeypatch.setattr(command, "PEERS", (lump, absent))
    return printed


@pytest.fixture
def fit_by(calls, monkeypatch):
    """Put a function of the Gaussian block and the seed in place of `bgmm.fit`."""

    def replace(labels):
        def fit(gaussian, beta, random_state, n_components=None, **options):
            calls["bgmm"].append((gaussian, n_components, random_state))
            return SimpleNamespace(labels=labels(gaussian, random_state).astype(int))

        monkeypatch.setattr(bgmm, "fit", fit)

    return replace


def halves(values):
    return values > np.median(values)


def test_the_command_scores_each_method_and_runs_a_peer_once(run, calls):
    assert "bgmm" not in run("real", "twins", "--peers-only")
    printed = run("real")
    assert len(calls["lump"]) == 2 * len(SEEDS)
    assert "| both | guided | 3 | 1.00 (3) | 0.00 (1) |" in printed
    assert "| classic\\_crabs | held aside |" in printed
    assert "no-such-package is not installed" in printed


@pytest.mark.parametrize(("section", "k"), [("real", None), ("known-k", 3)])
def test_every_method_gets_the_same_rows_seed_and_k(run, calls, fit_by, section, k):
    fit_by(lambda cells, seed: halves(cells[:, 0]))
    run(section)
    (rows, ks, seeds), (peers_rows, candidates, peers_seeds) = (
        zip(*own, strict=True) for own in calls.values()
    )
    np.testing.assert_equal(rows, peers_rows)
    assert {len(own) for own in rows} == {95}
    assert len({own.tobytes() for own in rows}) == 10
    assert seeds == peers_seeds == (0, 0, 1, 1, 2, 2, 3, 3, 4, 4)
    assert set(ks) == {k}
    assert candidates[0] == ([k] if k else list(range(1, 31)))


def test_the_cache_tells_apart_all_that_decides_an_answer(corpus, lump, calls):
    trial = Trial(table := next(read_corpus(corpus)), 0)
    cases = [
        (lump, "1", trial),
        (lump, "2", trial),
        (lump._replace(sources=lump.sources[:1]), "1", trial),
        (lump, "1", trial._replace(seed=1)),
        (lump, "1", trial._replace(known_k=3)),
        (lump, "1", trial._replace(table=table._replace(beta=1 - table.beta))),
    ]
    for case in 2 * cases:
        cached_answer(*case, corpus / "cache")
    assert len(calls["lump"]) == len(cases)


def test_a_failure_scores_nothing_and_is_not_kept(corpus, lump):
    def refuse(*arguments):
        raise ValueError("no model")

    trial = Trial(next(read_corpus(corpus)), 0)
    answer = cached_answer(lump._replace(cluster=refuse), "1", trial, corpus / "cache")
    assert answer.failed and trial.table.agreement(answer.labels) == 0
    assert not cached_answer(lump, "1", trial, corpus / "cache").failed


@pytest.mark.parametrize(
    ("labels", "moved_by"),
    [
        (lambda cells, seed: halves(cells.max(axis=1)), []),
        (lambda cells, seed: cells.max(axis=1).argsort().argsort() < 20 + seed, ["another seed"]),
        (lambda cells, seed: halves(np.arange(len(cells))), ["another row order"]),
        (lambda cells, seed: halves(cells[:, 0]), ["another column order"]),
    ],
)
def test_repeatability_blames_the_change_that_matters(corpus, fit_by, labels, moved_by):
    fit_by(labels)
    table = checks.repeatability(list(read_corpus(corpus)))
    assert table.loc[table["identical"] != "100.0%", "change"].tolist() == moved_by


def test_each_twin_is_another_draw_and_a_split_one_is_named(run, calls, fit_by):
    fit_by(lambda cells, seed: halves(cells[:, 0]) * (seed == 1))
    assert "| 10 | 8 | 80.0% | both (1, 2, 1, 1, 1), " in run("twins")
    assert len({cells.tobytes() for cells, *_ in calls["bgmm"]}) == 10


def test_the_noise_is_the_spread_of_the_seeds_means():
    rows = pd.DataFrame({"table": list("ababab"), "seed": [0, 0, 1, 1, 2, 2]}).assign(
        ARI=[0, 0.8, 0.1, 0.9, 0.2, 1], method="bgmm", joint=False, seconds=1, failed=False
    )
    assert scores.means(rows)["all (2)"].item() == "0.500 ± 0.100"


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
    ).assign(seed=0, joint=False, classes=2, K=2)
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
