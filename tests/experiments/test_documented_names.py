"""Every dotted name of ours that a page puts in backticks exists."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NAME = re.compile(r"`(?:python -m )?((?:bgmm|experiments)(?:[.:]\w+)+)")


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except AttributeError:
        return False
    except ImportError as error:  # an extra may be absent
        return not (error.name or "").startswith(("bgmm", "experiments"))
    return True


def missing(text):
    return [name for name in NAME.findall(text) if not exists(name)]


def test_a_wrong_name_is_noticed():
    text = "`bgmm.fit(x)`, `bgmm.nothing`, `experiments.peers:snf` and `experiments.gone:f`"
    assert missing(text) == ["bgmm.nothing", "experiments.gone:f"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_names_exist(page):
    assert missing(page.read_text(encoding="utf-8")) == []
