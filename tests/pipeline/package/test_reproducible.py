"""The same inputs give the same bytes."""

import shutil

import pytest

from aotc.binary.fatbin import read_images

HEADER = """
    #include <cuda_fp16.h>
    __device__ inline void check(int value) { assert(value); }
"""
SOURCE = """
    #include "check.cuh"
    namespace { __device__ int calls; }
    namespace { template <int N> __global__ void k(__half* x) {
      assert(x); check(calls++); *x = __hadd(*x, __half({{ M }} * N));
    } }
"""
SETTINGS = """
    entry = "k<{{ N }}>"
    params = { N = [1, 2], M = [3, 4] }
    include_dirs = ["include"]
"""


def copy_of(project, tmp_path_factory):
    return shutil.copytree(project.root, tmp_path_factory.mktemp("copy") / "a longer name")


@pytest.mark.parametrize("option", ["", "lineinfo = true"])
def test_the_folder_the_jobs_the_time_and_the_cache_change_nothing(
    project, tmp_path_factory, option
):
    project.write("include/check.cuh", HEADER)
    project.kernel(SOURCE, SETTINGS + option, file="src/k.cu.j2", targets=["80 90+PTX"])
    copy = copy_of(project, tmp_path_factory)
    project.build("-j1", "--target", "90")  # so that the next is cached in part
    project.build("-j1")
    project.build("-m", copy, "-j3", "--no-cache")
    assert project.files(copy / "build/pkg") == project.files()
    for fatbin in project.package.rglob("*.fatbin"):
        images = b"".join(image.unpack() for image in read_images(fatbin.read_bytes()))
        assert b"check.cuh" in images
        assert b"site-packages" not in images


def test_a_debug_build_holds_its_folder_and_so_is_not_served_to_another(project, tmp_path_factory):
    project.kernel(settings="debug = true", targets=["compute_90"]).build()
    assert str(project.root) in project.code()
    reasons = project.compiles("-m", copy_of(project, tmp_path_factory))
    assert reasons == ["it holds absolute paths, and the folder has moved"]


def test_a_difference_of_keys_keeps_their_order(project):
    table = dict.fromkeys("hgfedcba", 1)
    project.kernel(f"// {{{{ ({table}.keys() - ['c'])|join }}}}", file="k.cu.j2")
    assert "// hgfedba" in project.run("render", "k").stdout


@pytest.mark.parametrize("printed", ["[1]|map('string')", "['a'.upper]", "cycler(1)|string"])
def test_a_template_may_not_print_an_address(project, printed):
    project.kernel(f"// {{{{ {printed} }}}}", file="k.cu.j2")
    assert "prints a Python object" in project.failure(status=2)
