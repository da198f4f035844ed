"""The cache's files, and `aotc cache`."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.cache.store import Store, key_of
from aotc.toolchain.deps.inputs import Files
from aotc.wording import parse_size

KEY = key_of("a job")


def path_of(store, key):
    return store.folder / next(store.entries(key)).name


def entry_files():
    return list(Path(os.environ["AOTC_CACHE_DIR"]).glob("v1/*/*/*"))


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"entry 1", b"entry 2")],
    ids=["empty", "truncated", "another version"],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(project, damage):
    project.kernel().build()
    files = project.files()
    for path in entry_files():
        path.write_bytes(damage(path.read_bytes()))
    assert project.build()["compiled"] == 1
    assert project.files() == files
    shutil.rmtree(project.package)
    assert project.build()["compiled"] == 0


@given(payload=st.binary(max_size=200), at=st.integers(0, 999), flip=st.integers(1, 255))
def test_no_damaged_byte_goes_unnoticed(tmp_path_factory, payload, at, flip):
    store = Store(tmp_path_factory.getbasetemp() / "flipped")
    store.put(KEY, {"absent.h": None}, payload)
    entry = store.find(KEY, Files(store.folder))
    assert entry.payload == payload
    data = bytearray((store.folder / entry.name).read_bytes())
    data[at % len(data)] ^= flip
    (store.folder / entry.name).write_bytes(data)
    assert list(store.entries(KEY)) == []


def test_an_entry_under_another_key_is_refused(tmp_path):
    store, other = Store(tmp_path), key_of("another job")
    for key in (KEY, other):
        store.put(key, {}, key.encode())
    shutil.copy(path_of(store, KEY), path_of(store, other))
    assert list(store.entries(other)) == []


def test_pruning_keeps_what_was_used_last(tmp_path):
    store, keys = Store(tmp_path), [key_of(number) for number in range(4)]
    for age, key in enumerate(keys):
        store.put(key, {}, os.urandom(1000))
        os.utime(path_of(store, key), (age, age))
    assert store.find(keys[0], Files(tmp_path))
    assert store.prune(2500).entries == 2
    assert [bool(list(store.entries(key))) for key in keys] == [True, False, False, True]


def test_a_build_keeps_to_the_size_cap(project):
    project.kernel(targets=["80 86 89 90"]).build("--cache-size", "10K")
    assert 0 < sum(path.stat().st_size for path in entry_files()) <= 10 * 1024


def test_show_prune_and_clear_touch_only_entries(project):
    def cache(*arguments):
        return json.loads(project.run("cache", *arguments, "--cache-dir", ".", "--json").stdout)

    project.kernel().build("--cache-dir", ".")
    precious = project.write("v1/ab/notes/precious.txt", "mine")
    full = cache("show")
    assert (full["folder"], full["max_size"]) == (str(project.root), 5 << 30)
    assert cache("prune") == full
    assert cache("prune", "--cache-size", full["size"] - 1)["entries"] == full["entries"] - 1
    assert cache("clear").items() >= {"entries": 0, "size": 0}.items()
    assert precious.exists()
    assert project.package.exists()


def test_a_cache_that_cannot_be_written_costs_a_warning(project):
    project.kernel().write("file", "")
    message = project.run("build", "--cache-dir", "file/cache").stderr
    assert "warning: the cache cannot be written" in message
    assert project.package.exists()


def test_sizes(project, monkeypatch):
    sizes = {"0": 0, "512": 512, "2k": 2048, "1.5 GiB": 3 << 29, "3MB": 3 << 20}
    assert {text: parse_size(text) for text in sizes} == sizes
    monkeypatch.setenv("AOTC_CACHE_SIZE", "big")
    assert project.kernel().failure(status=2).startswith("AOTC_CACHE_SIZE: error: 'big' is not")


@given(st.text("0123456789. kKmgibB-e", max_size=8))
def test_any_size_is_read_or_refused(text):
    try:
        assert parse_size(text) >= 0
    except ValueError as error:
        assert "is not a size" in str(error)
