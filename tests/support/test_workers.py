from bgmm.support.workers import Workers


def test_the_default_keeps_to_joblibs_limits(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert (Workers().count, Workers(3).count) == (1, 3)
