import os
from pathlib import Path

import pytest

from bgmm.io.output import atomic_folder, atomic_path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def test_a_file_is_replaced_only_when_the_block_ends(tmp_path):
    write_all(tmp_path, {"a.csv": "old"})
    with atomic_path(tmp_path / "a.csv") as draft:
        draft.write_text("new")
        assert draft.name == "a.csv"
        assert (tmp_path / "a.csv").read_text() == "old"
    assert contents(tmp_path) == {"a.csv": "new"}


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    write_all(tmp_path, {"a.csv": "old"})
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.csv") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a.csv": "old"}


def test_new_files_and_folders_follow_the_umask(tmp_path):
    umask = os.umask(0o027)
    try:
        with atomic_folder(tmp_path / "out") as drafts, atomic_path(drafts / "a") as draft:
            draft.write_text("new")
            # On Windows, a file keeps the rights of the folder that it was made in.
            assert {drafts.stat().st_mode & 0o777, draft.parent.stat().st_mode & 0o777} == {0o750}
    finally:
        os.umask(umask)
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o750
    assert (tmp_path / "out" / "a").stat().st_mode & 0o777 == 0o640


def test_a_set_of_files_joins_the_others_in_its_folder(tmp_path):
    write_all(tmp_path, {"a": "old", "notes": "mine"})
    with atomic_folder(tmp_path) as drafts:
        write_all(drafts, {"a": "new", "b": "new"})
    assert contents(tmp_path) == {"a": "new", "b": "new", "notes": "mine"}


def test_a_failed_run_leaves_the_earlier_set(tmp_path):
    write_all(tmp_path, {"a": "old"})
    with pytest.raises(RuntimeError), atomic_folder(tmp_path) as drafts:
        write_all(drafts, {"a": "new", "b": "new"})
        raise RuntimeError
    assert contents(tmp_path) == {"a": "old"}


def test_a_locked_file_rolls_back_those_moved_before_it(tmp_path, monkeypatch):
    replace = Path.replace

    def replace_unless_locked(source, target):
        if source == tmp_path / "c":
            raise PermissionError("open in a spreadsheet")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    write_all(tmp_path, {"a": "old", "c": "old"})
    with pytest.raises(PermissionError), atomic_folder(tmp_path) as drafts:
        write_all(drafts, {"a": "new", "b": "new", "c": "new"})
    assert contents(tmp_path) == {"a": "old", "c": "old"}


def test_files_and_folders_do_not_replace_each_other(tmp_path):
    (tmp_path / "folder").mkdir()
    write_all(tmp_path / "folder", {"file": "mine"})
    with pytest.raises(ValueError, match="is a folder"), atomic_folder(tmp_path) as drafts:
        write_all(drafts, {"folder": "new"})
    with pytest.raises(ValueError, match="is a file"), atomic_folder(tmp_path / "folder/file"):
        pass
    assert contents(tmp_path / "folder") == {"file": "mine"}
