"""Damaged input gives an error with an offset, and never a traceback or a giant allocation."""

import os
import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.damage import read_or_refused

FILES = "raw.fatbin lz4.fatbin zstd.fatbin grouped.fatbin zoo.cubin zoo.o libzoo.a zoo.whl".split()
# Sizes and offsets lie near these.
LANDMARKS = re.compile(
    rb"\x50\xed\x55\xba|\x7fELF|\x01\x01.\0\0\0|`\n|PK[\x01\x03\x05]|\x04[\x17\x2f].\0", re.S
)
VALUES = st.sampled_from([b"\0" * 8, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\0\x40"]) | st.binary(
    min_size=1, max_size=2
)


def read(folder, data):
    path = folder / "damaged"
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return read_or_refused(path)


@pytest.mark.parametrize("file", [*FILES, "zoo.ptx"])
@settings(max_examples=40)
@given(random=st.randoms(use_true_random=True), values=st.lists(VALUES, min_size=1, max_size=4))
def test_damage_is_refused_or_harmless(zoo, file, random, values):
    data = bytearray((zoo / file).read_bytes())
    landmarks = [0, *(match.start() for match in LANDMARKS.finditer(data))]
    for value in values:
        near = random.choice(landmarks) + random.randrange(0, 64, 2)
        at = random.choice([near, near, random.randrange(len(data)), len(data) - near % 2000 - 1])
        data[at : at + len(value)] = value
    read(zoo, data)


@pytest.mark.parametrize("file", FILES)
@settings(max_examples=25)
@given(kept=st.floats(0, 1, exclude_max=True))
def test_a_file_that_is_cut_short_is_refused(zoo, file, kept):
    data = (zoo / file).read_bytes()
    assert read(zoo, data[: int(kept * len(data))]) is None
    assert read(zoo, data[:-8]) is None


def test_ptx_that_ends_inside_a_kernel_is_refused(zoo):
    data = (zoo / "zoo.ptx").read_bytes()
    for text in (b"ret;", b".param .u64", b".entry", b"\n.visi"):
        assert read(zoo, data[: data.rindex(text) + len(text)]) is None


@pytest.mark.parametrize("file", ["lz4.fatbin", "zstd.fatbin", "grouped.fatbin"])
@pytest.mark.parametrize("size", [1, 60 << 20, (1 << 31) - 1, 1 << 63])
def test_a_false_size_is_not_allocated(zoo, file, size):
    data = bytearray((zoo / file).read_bytes())
    struct.pack_into("<Q", data, 16 + 56, size)
    assert read(zoo, data) is None


def test_an_error_gives_the_offset_in_the_whole_file(zoo, project):
    data = bytearray((zoo / "libzoo.a").read_bytes())
    entry = data.index(b"\x50\xed\x55\xba") + 16
    data[entry + 8 : entry + 16] = b"\xff" * 8
    assert project.run("inspect", project.write("bad.a", bytes(data)), status=2).stderr == (
        f"bad.a: error: at offset {entry:#x}, an image's sizes do not fit the fatbin\n"
        "  It is damaged or cut short; get a fresh copy.\n"
    )


def test_what_is_no_cuda_binary(project):
    os.mkfifo("pipe")
    for path, cause in {
        "pipe": "is not a regular file",
        os.path.realpath("/bin/sh"): "no CUDA code was in it",
        project.write("empty", ""): "the file ends",
        project.write("thin.a", "!<thin>\n"): "the archive is thin",
    }.items():
        assert cause in project.run("inspect", path, status=2).stderr
