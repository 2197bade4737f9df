"""Runs the examples of the README and the docs, each page in order in its own empty folder."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from bgmm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Shell lines elsewhere show the form of a command, on files that the reader brings.
PAGES_WITH_COMMANDS = {"tutorial.md", "command-line.md", "saved-models.md"}
MAY_BE_ABSENT = {"anndata", "mudata"}  # they need h5py, which has no build for Python 3.15
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([\w./-]*)(?:#([\w-]+))?\)")


def commands(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bgmm ")]


def exit_status(arguments):
    try:
        return main(arguments)
    except SystemExit as exit:
        return exit.code


@pytest.fixture(autouse=True)
def figures_closed():
    """The examples leave figures open, and other tests count the open ones."""
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def run(code, page, namespace):
    try:
        exec(compile(code, str(page), "exec"), namespace)
    except ModuleNotFoundError as error:
        if error.name in MAY_BE_ABSENT:
            pytest.skip(f"the rest of the page needs {error.name}")
        raise


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # tracebacks give the page's lines
            run(padding + code, page, namespace)
        elif language == "sh" and page.name in PAGES_WITH_COMMANDS:
            for arguments in commands(code):
                assert exit_status(arguments) == 0, shlex.join(arguments)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_its_section(page):
    for name, anchor in LINK.findall(BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_pages_with_commands_have_some():
    for name in PAGES_WITH_COMMANDS:
        blocks = BLOCK.findall((ROOT / "docs" / name).read_text("utf-8"))
        assert any(commands(code) for language, code in blocks if language == "sh"), name
