"""Compiled code on disk."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.compiler.llvm import store

native = pytest.importorskip("tinygrad_vn.compiler.llvm.native")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(store.VARIABLE, str(tmp_path / "code"))
    return tmp_path / "code"


@pytest.fixture
def compilations(monkeypatch):
    """Runs a function as a new process would, checks its result, and says if LLVM had to work."""
    made, make = [], native.object_code
    monkeypatch.setattr(native, "object_code", lambda *x: made.append(x) or make(*x))

    def run(factor=2.0):
        made.clear()
        native.load.cache_clear()
        assert tg.jit(lambda x: x * factor)(np.ones(3)).tolist() == [factor] * 3
        return len(made)

    return run


def test_code_is_made_once_and_kept_for_this_user_alone(folder, compilations):
    assert [compilations(), compilations(), compilations(3.0)] == [1, 0, 1]
    if os.name == "posix":
        assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_the_cache_is_on_by_default_and_can_be_turned_off(monkeypatch, compilations):
    assert [compilations(), compilations()] == [1, 1]
    monkeypatch.delenv(store.VARIABLE)
    assert "tinygrad_vn_code" in store.folder().parts


@pytest.mark.parametrize(
    "damage",
    [
        lambda code: b"",
        lambda code: code[: len(code) // 2],
        lambda code: code[:200] + bytes([code[200] ^ 1]) + code[201:],
        lambda code: code + b"\0",
    ],
)
def test_a_damaged_entry_is_made_again(folder, compilations, damage):
    compilations()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_an_entry_under_anothers_name_is_not_run(folder, compilations):
    compilations(2.0), compilations(3.0)
    a, b = folder.iterdir()
    a.write_bytes(b.read_bytes())
    assert compilations(2.0) + compilations(3.0) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_an_entry_that_others_could_have_written_is_not_run(folder, compilations):
    compilations()
    next(folder.iterdir()).chmod(0o666)
    assert compilations() == 1


def test_a_folder_that_cannot_be_made_only_costs_time(folder, compilations):
    folder.write_text("a file is in the way")
    assert [compilations(), compilations()] == [1, 1]


def test_a_full_cache_drops_its_oldest_entries_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 3500)
    for age, key in enumerate("abc"):
        store.keep(key, bytes(1000))
        os.utime(next(folder.glob(f"{key}.*")), (age, age))
    (folder / "notes.txt").write_bytes(bytes(9000))
    assert store.fetch("a")
    store.keep("d", bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d", "notes"]


def test_two_processes_may_fill_it_at_once(folder):
    script = """
import numpy as np, tinygrad_vn as tg
print(*(tg.jit(lambda x: x * k)(np.ones(3))[0] for k in range(2, 22)))
"""
    start = [sys.executable, "-W", "error", "-c", script]
    for _ in range(2):
        options = {"stdout": subprocess.PIPE, "cwd": Path(tg.__file__).parents[1]}
        for process in [subprocess.Popen(start, **options) for _ in range(2)]:
            assert [*map(float, process.communicate()[0].split())] == [*range(2, 22)]
    assert len([*folder.iterdir()]) == 20
