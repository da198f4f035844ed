"""Every kind of binary gives the same kernels, and the figures that cuobjdump gives."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

import aotc
from aotc.binary.mangling import bare_name, demangle, without_parameters
from aotc.layout import content_name
from aotc.report.parallel import mapped
from aotc.toolchain.nvidia.libraries import load_library
from tests.cuobjdump import cuobjdump, reported_usage, resource_usage
from tests.driver import wheel_file
from tests.project import have_ended, wait_until, with_this_aotc
from tests.toolkit import RUNTIME_WHEEL

THREE = ["sm_80", "sm_90", "compute_90"]
FATBINS = ["raw.fatbin", "lz4.fatbin", "zstd.fatbin", "grouped.fatbin"]
HOSTED = ["zoo.o", "libzoo.a", "libzoo.so", "zoo"]
FILES = dict.fromkeys([*FATBINS, *HOSTED, "zoo.whl"], THREE) | {
    "zoo.cubin": ["sm_90"],
    "zoo.ptx": ["compute_90"],
    "relocatable.o": ["sm_90", "compute_90"],
}
# Shared memory, barriers and block, as zoo.cu implies them.
KERNELS = {
    "local(float*, int)": (0, 0, 256),
    "plain": (0, 0, 256),
    "void ops::tiled<double>(double*, int)": (400, 3, 128),
    "void ops::tiled<float>(float*, int)": (400, 3, 128),
}


@pytest.mark.parametrize("file", FILES)
def test_each_file_has_the_kernels_and_its_sizes_add_up(zoo, project, file):
    report = project.inspect(zoo / file)
    rows = report["functions"]
    assert [(r["kernel"], r["target"]) for r in rows] == [
        (k, t) for k in KERNELS for t in FILES[file]
    ]
    for row in rows:
        shared, *others = KERNELS[row["kernel"]] if "sm" in row["target"] else (None,) * 3
        assert [row["barriers"], row["block"]] == others
        # A template's shared memory has no place until the link.
        assert row["shared"] == shared or file == "relocatable.o"
        assert (row["variant"], row["spills"]) == ({}, None)
    for parts in (report["size_by_target"], report["size_by_kernel"]):
        assert sum(part["size"] for part in parts) == (zoo / file).stat().st_size == report["size"]
        assert all(part["size"] > 0 for part in parts)


@pytest.mark.parametrize("file", [*FATBINS, *HOSTED, "zoo.cubin", "relocatable.o"])
def test_figures_agree_with_cuobjdump(zoo, file):
    theirs = resource_usage(zoo / file, target="sm_90", is_linked=file != "relocatable.o")
    assert reported_usage(aotc.inspect(zoo / file).functions) == theirs


def test_the_stack_of_unlinked_code_is_unknown(project, zoo):
    report = project.inspect(zoo / "relocatable.o")
    assert {row["stack"] for row in report["functions"]} == {None}
    for row in report["functions"]:
        row["stack"] = 0  # as the cubin itself says
    project.write("old.json", json.dumps(report))
    assert aotc.diff("old.json", zoo / "relocatable.o", fail_on="any").changes == []


def test_cudadevrt_agrees_with_cuobjdump():
    library = wheel_file(RUNTIME_WHEEL, "libcudadevrt.a")
    theirs = resource_usage(library, is_linked=False)
    assert reported_usage(aotc.inspect(library).functions) == theirs
    assert theirs.total() > 300


def test_images_name_their_compression_and_their_member(zoo):
    def images(file):
        return {(i.file, i.compression, i.relocatable) for i in aotc.inspect(zoo / file).images}

    for name, codec in {"raw": "none", "lz4": "lz4", "zstd": "zstd", "grouped": "zstd"}.items():
        assert images(f"{name}.fatbin") == {(f"{name}.fatbin", codec, False)}
    assert {file for file, _, _ in images("libzoo.a")} == {"libzoo.a(a_name_too_long_for_ar.o)"}
    assert {file for file, _, _ in images("zoo.whl")} == {"zoo/zoo.o"}
    assert {relocatable for _, _, relocatable in images("relocatable.o")} == {True, False}


def test_a_bare_cubin_tells_its_suffix(images, tmp_path):
    for target in ("sm_80", "sm_90", "sm_90a", "sm_100f"):
        (tmp_path / "image").write_bytes(images[target])
        assert [image.target for image in aotc.inspect(tmp_path / "image").images] == [target]


def test_a_fatbin_that_is_only_an_array_is_found(zoo, project):
    data = ",".join(map(str, (zoo / "zstd.fatbin").read_bytes()))
    decoy = "0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9"
    source = f"extern const unsigned char decoy[] = {{{decoy}}}, image[] = {{{data}}};"
    subprocess.run(["c++", "-c", project.write("embedded.cpp", source)], check=True)
    assert [image.target for image in aotc.inspect("embedded.o").images] == THREE


def test_lto_ir_is_counted_but_not_read(project):
    load_library("nvfatbin")
    load_library("nvrtc")
    from cuda.bindings import nvfatbin, nvrtc

    _, program = nvrtc.nvrtcCreateProgram(b"__global__ void k() {}", b"k.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_90", b"-dlto"])
    code = bytearray(nvrtc.nvrtcGetLTOIRSize(program)[1])
    nvrtc.nvrtcGetLTOIR(program, code)
    handle = nvfatbin.create([], 0)
    nvfatbin.add_ltoir(handle, code, len(code), "90", "k", "")
    fatbin = bytearray(nvfatbin.size(handle))
    nvfatbin.get(handle, fatbin)
    project.write("k.fatbin", bytes(fatbin))
    report = project.inspect("k.fatbin", "--extract", "out")
    assert [(image["kind"], image["target"]) for image in report["images"]] == [("lto", "lto_90")]
    assert Path("out/k_fatbin.1.lto_90.fatbin").read_bytes() == fatbin
    assert "LTO-IR counts only by its size" in project.run("inspect", "k.fatbin").stdout


def test_ptx_that_a_person_wrote(project):
    text = """
        /* A licence. */
        .version 7.0
        .target sm_80, debug
        .extern .entry declared(.param .u64 p);
        // .entry in_a_comment() { ret; }
        /*
        .entry in_a_block() { ret; }
        */
        .entry first() { ret; }
        .func helper() { ret; }
        .visible .entry second(.param .u64 p)
        {
        { .reg .b32 t; }
        ret;
        }
        .global .u32 table[2] = {1, 2};
    """
    project.write("k.ptx", text)
    rows = project.inspect("k.ptx")["functions"]
    assert [(r["kernel"], r["driver"]) for r in rows] == [("first", "11.0"), ("second", "11.0")]
    for name, last in {"first": ".entry first() { ret; }", "second": "ret;\n}"}.items():
        assert (
            project.run("inspect", "k.ptx", "--ptx", "--kernel", name).stdout.strip().endswith(last)
        )


def test_a_package_reads_the_same_in_a_wheel(examples, project):
    def write(name, skipped):
        with zipfile.ZipFile(name, "w") as wheel:
            for path in {*examples.rglob("*")} - skipped:
                wheel.write(path, path.relative_to(examples.parent))

    def figures(report):
        return [(r.name, r.target, r.registers, r.spills, r.block) for r in report.functions]

    write("whole.whl", set())
    assert figures(aotc.inspect("whole.whl")) == figures(aotc.inspect(examples))
    write("lacking.whl", {next(examples.rglob("*.fatbin"))})
    assert ".fatbin): error: is missing" in project.run("inspect", "lacking.whl", status=2).stderr


def test_a_package_of_the_first_release_is_read(project):
    project.kernel(settings="block = 64").build()
    (path,), top = project.package.rglob("*.json"), project.package / "__init__.py"
    record = json.loads(path.read_bytes())
    del record["variants"][0]["block"], record["variants"][0]["dynamic_shared"]
    path.write_text(json.dumps(record))
    assert "its SHA-256 hash is wrong" in project.run("inspect", status=2).stderr
    name = content_name("build", path.read_bytes(), ".json")
    path.rename(project.package / name)
    top.write_text(top.read_text().replace(f"_kernels/{path.name}", name))
    (row,) = project.inspect()["functions"]
    assert (row["spills"], row["block"], row["block_source"]) == (0, 256, "assumed")


@pytest.mark.parametrize(
    ("symbol", "short", "bare"),
    [
        ("plain", "plain", "plain"),
        ("_Z_not_mangled", "_Z_not_mangled", "_Z_not_mangled"),
        ("_ZN3ops4fillIfEEvPT_", "ops::fill<float>", "ops::fill"),
        ("_ZN12_GLOBAL__N_14fillEPFviE", "fill", "fill"),
        ("__nv_static_9__123_k_cu__Z4fillPf", "fill", "fill"),
    ],
)
def test_names(symbol, short, bare):
    assert (without_parameters(demangle(symbol)), bare_name(demangle(symbol))) == (short, bare)


def test_sass_is_that_of_cuobjdump(zoo, project):
    def instructions(text):
        return [re.split(r"[ ;]", code)[0] for code in re.findall(r"/\*[\da-f]{4}\*/ +(.*)", text)]

    selection = "--kernel", "tiled<float>", "--target", "80"
    ours = project.run("inspect", zoo / "libzoo.a", "--sass", *selection).stdout
    theirs = cuobjdump("-sass", "-arch=sm_80", "-fun", "_ZN3ops5tiledIfEEvPT_i", zoo / "zoo.o")
    assert instructions(ours) == instructions(theirs)
    assert "// void ops::tiled<float>(float*, int)" in ours
    assert "BAR.SYNC" in ours


def test_ptx_is_shown_whole_or_by_kernel(zoo, project, images):
    def entries(*options):
        text = project.run("inspect", zoo / "grouped.fatbin", "--ptx", *options).stdout
        assert text.count("{") == text.count("}")
        return re.findall(r"\.entry (\w+)", text)

    assert entries() == re.findall(r"\.entry (\w+)", images["compute_90"].decode())
    assert entries("--kernel", "plain") == ["plain"]
    assert "has no PTX" in project.run("inspect", zoo / "zoo.cubin", "--ptx", status=2).stderr


def test_without_nvdisasm(zoo, project, monkeypatch):
    monkeypatch.setenv("NVDISASM_PATH", str(project.root))
    assert "has no nvdisasm" in project.run("inspect", zoo / "zoo.o", "--sass", status=2).stderr


@pytest.mark.parametrize("file", FATBINS)
def test_extracted_images_are_those_that_were_packed(zoo, project, images, file):
    project.run("inspect", zoo / file, "--extract", "out")
    written = {path.name.split(".")[2]: path for path in Path("out").iterdir()}
    assert sorted(written) == sorted(THREE)
    for target in ("sm_80", "sm_90"):  # padded to a multiple of 8 bytes, unless it was compressed
        assert written[target].read_bytes() in (images[target], images[target] + bytes(4))
    assert len(aotc.inspect(written["compute_90"]).functions) == len(KERNELS)


def test_a_members_name_cannot_lead_out_of_the_folder(zoo, project):
    with zipfile.ZipFile("odd.whl", "w") as wheel:
        wheel.writestr("../..\\up.cubin", (zoo / "zoo.cubin").read_bytes())
    project.run("inspect", "odd.whl", "--extract", "deep/out")
    assert [str(path) for path in Path().rglob("*.cubin")] == ["deep/out/up_cubin.1.sm_90.cubin"]


def test_several_processes_give_the_same_report_and_the_same_error(zoo, project):
    fatbins = b"".join((zoo / file).read_bytes() for file in FATBINS)
    path = project.write("large.fatbin", fatbins + bytes(1 << 24))
    assert aotc.inspect(path, jobs=3) == aotc.inspect(path)
    project.write(path, fatbins.replace(b"\x7fELF", b"\x7fELK") + bytes(1 << 24))
    alone, shared = (project.run("inspect", path, jobs, status=2).stderr for jobs in ("-j1", "-j3"))
    assert "there is no 64-bit ELF header" in shared == alone


def test_the_work_of_a_process_that_dies_is_done_all_the_same():
    parent = os.getpid()

    def whose(number):
        if number == 3 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return number, "parent" if os.getpid() == parent else "worker"

    before = psutil.Process().children()
    assert list(mapped(whose, 3, workers=2)) == [(number, "worker") for number in range(3)]
    numbers, processes = zip(*mapped(whose, 7, workers=2), strict=True)
    assert (numbers, processes[3:]) == (tuple(range(7)), ("parent",) * 4)
    assert psutil.Process().children() == before


def test_a_killed_inspection_leaves_no_process():
    script = "from aotc.report.parallel import *; import time; [*mapped(time.sleep, 99, 2)]"
    parent = psutil.Popen([sys.executable, "-c", script], env=with_this_aotc())
    workers = wait_until(lambda: len(found := parent.children()) == 2 and found)
    parent.kill()
    parent.wait()
    assert wait_until(lambda: have_ended(workers))


def test_the_work_is_done_and_no_process_is_left_if_a_fork_fails(monkeypatch):
    def refuse():
        raise BlockingIOError

    forks, before = iter([os.fork, refuse]), psutil.Process().children()
    monkeypatch.setattr(os, "fork", lambda: next(forks)())
    assert list(mapped(str, 3, workers=2)) == ["0", "1", "2"]
    assert psutil.Process().children() == before
