"""Whatever state the cache is in, the result is that of an empty one."""

import dataclasses
import os
import shutil

import numpy as np
import pytest

import graphc as gc
from graphc_compiler import backend
from graphc_compiler.cpu.target import host
from graphc_runtime.execution import cache
from support import jobs


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHC_CACHE", str(tmp_path))
    return cache.folder()


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[-9] ^= 1
    file.write_bytes(data)


DAMAGE = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "emptied": lambda file: file.write_bytes(b""),
    "flipped": flip_a_bit,
    "another's entry": lambda file: shutil.copy(file.with_name("other"), file),
    "writable by others": lambda file: file.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_doubtful_entry_is_built_again(folder, damage):
    cache.cached("other", lambda: b"something else")
    cache.cached("key", lambda: b"the first program")
    assert cache.cached("key", lambda: b"unwanted") == b"the first program"
    DAMAGE[damage](folder / "key")
    assert cache.cached("key", lambda: b"rebuilt") == b"rebuilt"
    assert cache.cached("key", lambda: b"unwanted") == b"rebuilt"


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("a file where the folder should be")
    assert cache.cached("key", lambda: 1) == 1


def test_a_read_only_cache_is_read_and_what_it_lacks_is_built(folder):
    cache.cached("old", lambda: "kept")
    for path in (folder / "old", folder):
        path.chmod(path.stat().st_mode & 0o500)
    code = """
from graphc_runtime.execution.cache import cached
print(cached("old", lambda: "rebuilt"), cached("new", lambda: "built"))"""
    assert jobs.finish(jobs.start(code, unprivileged=True)) == "kept built"
    assert [file.name for file in folder.iterdir()] == ["old"]


def test_a_full_disk_leaves_no_part_of_an_entry(folder):
    code = """
import resource
from graphc_runtime.execution.cache import cached
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(len(cached("key", lambda: bytes(100_000))))"""
    assert jobs.finish(jobs.start(code, PYTHONDONTWRITEBYTECODE=1)) == "100000"
    assert not list(folder.iterdir())


def test_it_deletes_nothing_of_the_users(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 0)
    (folder.parent / "code").mkdir()
    (folder.parent / "code/mine.py").write_text("pass")
    cache.cached("key", lambda: 1)
    assert (folder.parent / "code/mine.py").exists()


def test_it_is_private_and_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 3500)
    for number in range(6):
        cache.cached(f"key{number}", lambda: bytes(1000))
        os.utime(folder / f"key{number}", (number + 1, number + 1))
    assert sorted(file.name for file in folder.iterdir()) == ["key3", "key4", "key5"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in (folder, *folder.iterdir()))


def test_the_key_follows_the_processor_and_the_compiler(monkeypatch):
    engine, data = jobs.wide_engine()
    compilation = engine.compilation(engine.feeds(data), None)
    other = dataclasses.replace(compilation, target=dataclasses.replace(host(), features="-fma"))
    keys = {compilation.fingerprint, other.fingerprint}
    monkeypatch.setattr(backend, "_toolchain", lambda: "an edited kernel")
    assert len({*keys, dataclasses.replace(compilation).fingerprint}) == 3


def test_eight_processes_share_an_empty_cache_and_a_warm_one_needs_no_numba(tmp_path):
    code = "print(digest(2), 'numba' in sys.modules)"
    racers = [jobs.start(code, GRAPHC_CACHE=tmp_path) for _ in range(8)]
    assert {jobs.finish(racer).split()[0] for racer in racers} == {jobs.digest()}
    assert jobs.finish(jobs.start(code, GRAPHC_CACHE=tmp_path)) == f"{jobs.digest()} False"


@pytest.mark.parametrize("batch_size", [16, "full"])
def test_rate_seed_epochs_and_rows_compile_nothing(monkeypatch, batch_size):
    def fit(rate, seed, epochs, rows):
        x = np.random.default_rng(0).random((rows, 3), "f")
        model = gc.Model(gc.Input("x", shape=[3]) >> gc.Dense(5) >> gc.Dropout(0.1) >> gc.Dense(1), seed=seed)
        return model.fit(x, x[:, 0], optimizer=gc.Adam(rate), epochs=epochs, batch_size=batch_size, progress=False)

    fit(0.01, 0, 1, 100)
    monkeypatch.setattr(backend.Compilation, "build", lambda _: pytest.fail("compiled again"))
    assert len(fit(0.02, 1, 3, 777)["loss"]) == 3
