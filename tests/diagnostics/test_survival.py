import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bgmm
from tests.diagnostics.cases import fitted, tables

IN_R = """library(survival); d <- read.csv(file("stdin")); s <- Surv(d$time, d$event)
test <- survdiff(s ~ d$cluster); fit <- survfit(s ~ d$cluster)
cat(format(c(test$chisq, test$exp, summary(fit)$table[, "median"], fit$surv, fit$n.risk,
  coxph(s ~ d$score, ties = "exact")$score), digits = 15))"""


def follow_up(result, seed=0):
    """Whole months, so that events tie with each other and with censored times."""
    rng, labels = np.random.default_rng(seed), result.labels
    death, end = rng.exponential(8 + 4 * labels).round(), rng.integers(30, size=len(labels))
    return pd.DataFrame({"time": np.minimum(death, end), "event": death <= end}, labels.index)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_the_test_and_the_curves_are_those_of_r():
    result = fitted("searched")
    table, factors = follow_up(result), result.factors()
    given = table.assign(cluster=result.labels, score=factors.scores.factor_1).astype(float)
    ran = subprocess.run(
        ["Rscript", "-e", IN_R], input=given.to_csv(), text=True, capture_output=True
    )
    if "no package called" in ran.stderr:
        pytest.skip("needs R's survival")
    found = result.survival(table.time[::-1], table.event)
    p_of_factor = factors.associations(table).query("factor == 'factor_1'").p_value["time"]
    ours = [found.statistic, *found.table.expected, *found.table["median"], *found.curves.survival]
    ours += [*found.curves.at_risk, stats.chi2.isf(p_of_factor, 1)]
    np.testing.assert_allclose(ours, np.array(ran.stdout.split(), float), 1e-9)
    assert found.p_value == pytest.approx(stats.chi2.sf(found.statistic, 2))


def test_a_cluster_without_follow_up_drops_out_and_the_rest_is_scipys():
    result = fitted("searched")
    table = follow_up(result, 1)[result.labels < 2]
    found = result.survival(table.time, table.event)
    groups = [own for _, own in table.groupby(result.labels)]
    data = [stats.CensoredData.right_censored(own.time, ~own.event) for own in groups]
    assert found.p_value == pytest.approx(stats.logrank(*data).pvalue)
    curve = found.curves.query("cluster == 1")
    np.testing.assert_allclose(curve.survival, stats.ecdf(data[1]).sf.evaluate(curve.time))
    assert found.at_risk([10])[10].tolist() == [*((own.time >= 10).sum() for own in groups), 0]


@pytest.mark.parametrize(
    "words", [(1, 0), (1.0, 0.0), ("1:DECEASED", "0:LIVING"), ("Dead", " alive")]
)
def test_events_are_read_as_clinical_tables_spell_them(words):
    result = fitted("searched")
    table = follow_up(result)
    spelled = table.event.map({True: words[0], False: words[1]}).astype(object)
    spelled.iloc[:2] = ["[Not Available]", None]
    expected = result.survival(table.time[2:], table.event).p_value
    assert result.survival(table.time.astype(str), spelled).p_value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: (t.time, t.event + 1), "event must hold 1 for an event.* has '2' for row"),
        (lambda t: (t.time - 5, t.event), "durations of at least 0"),
        (lambda t: (t.event, t.time), "time must hold|event must hold"),
        (lambda t: (t.time.where(t.event), t.event), "missing for every censored row"),
        (lambda t: (t.time * np.nan, t.event), "no row has both"),
    ],
)
def test_bad_columns_are_explained(change, message):
    with pytest.raises(ValueError, match=message):
        fitted("searched").survival(*change(follow_up(fitted("searched"))))


def test_one_cluster_has_a_curve_and_no_test():
    found = bgmm.fit(tables()[0][:4], n_components=1).survival([1, 2, 4, 9], [1, 1, 1, 0])
    assert np.isnan(found.p_value) and found.table["median"].item() == 3


@pytest.mark.parametrize(
    "names",
    [
        "OS_MONTHS OS_STATUS",
        "PFI.time PFI",
        "time event",
        "futime fustat",
        "OS vital_status",
        "a b",
    ],
)
def test_unequal_follow_up_is_no_association(names):
    result, rng, names = fitted("searched"), np.random.default_rng(0), names.split()
    death, end = rng.exponential(50, 150), rng.uniform(0, 5 + 100 * result.labels)
    table = pd.DataFrame(
        {"time": np.minimum(death, end), "event": death <= end}, result.labels.index
    )
    assert stats.kruskal(*(own for _, own in table.time.groupby(result.labels))).pvalue < 1e-9
    expected = result.survival(table.time, table.event).p_value
    table = table.set_axis(names, axis=1).assign(age_years=death, DFS_MONTHS=end)
    found = result.associations(table, survival=names if names[0] == "a" else None)
    assert found.p_value[names].tolist() == pytest.approx([expected] * 2) and expected > 0.01
    assert found.kind[["age_years", "DFS_MONTHS"]].tolist() == ["numeric", "censored"]
    assert np.isnan(found.p_value["DFS_MONTHS"])
