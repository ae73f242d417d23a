import csv
import errno
import subprocess
import sys

import pytest

from sldnet.errors import SldnetError
from sldnet.files import atomic_file, atomic_folder, locked, read_lines, visible_files, write_csv
from sldnet.threads import thread_map


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "scores.json"
    path.write_text("old")
    with pytest.raises(OSError, match=r"scores\.json"), atomic_file(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_replaces_only_an_empty_one_unless_told(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    with atomic_folder(out) as folder:
        (folder / "first").touch()
    with pytest.raises(SldnetError, match="already exists"), atomic_folder(out):
        pass
    with atomic_folder(out, replace=True) as folder:
        (folder / "second").touch()
    assert sorted(tmp_path.rglob("*")) == [out, out / "second"]


def test_a_killed_writer_leaves_no_folder_no_lock_and_no_lasting_litter(tmp_path):
    out = tmp_path / "out"
    script = """
import os, pathlib, sys
from sldnet.files import atomic_folder
with atomic_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half").touch()
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, out]).returncode == -9
    assert not out.exists()
    with atomic_folder(out) as folder:
        (folder / "whole").touch()
    assert sorted(tmp_path.rglob("*")) == [out, out / "whole"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with locked(tmp_path), pytest.raises(SldnetError, match="another run"), locked(tmp_path):
        pass


def test_lines_as_windows_saves_them(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_bytes("\ufeffnull\r\n\r\n long skirt \r\n帽子".encode())
    assert read_lines(path) == ["null", "long skirt", "帽子"]
    path.write_bytes("café".encode("cp1252"))
    with pytest.raises(SldnetError, match=r"labels\.txt: not UTF-8"):
        read_lines(path)


def test_text_stays_text_in_a_csv(tmp_path):
    write_csv(tmp_path / "a.csv", [{"label": "=1+1", "gain": -2.5}, {"label": 'a,"b"'}])
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["label", "gain"], ["'=1+1", "-2.5"], ['a,"b"', ""]]


def test_listing_passes_over_hidden_files_and_link_loops(tmp_path):
    for name in ("a/b.jpg", "a/._b.jpg", ".git/c.jpg", "__MACOSX/d.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert visible_files(tmp_path) == [tmp_path / "a" / "b.jpg"]


def test_thread_map_keeps_order_and_reads_little_ahead():
    items = iter(range(100))
    results = thread_map(str, items, workers=2)
    assert next(results) == "0"
    assert next(items) == 3
    assert list(results) == [str(number) for number in range(1, 100) if number != 3]
