"""`flags` means what it means to nvcc, which is the oracle here."""

import json
import re
import shlex
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from aotc.errors import InputError
from aotc.manifest import nvcc_syntax
from aotc.manifest.keys import Key
from aotc.manifest.load import load_manifest
from aotc.manifest.nvcc_flags import translate
from aotc.manifest.nvcc_line import CommandLines
from aotc.toolchain.flags import as_nvcc_argument
from aotc.toolchain.nvidia.nvcc_installation import find_nvcc
from tests.nvcc import nvcc, nvcc_ptx
from tests.project import KERNEL

PTX = ["compute_90"]
KEY = Key("kernels.toml", "")


def setting(flags):
    return f"flags = {json.dumps(flags)}\n"


def read(written, root=None):
    return list(translate(CommandLines(root).read(written, KEY), KEY).flags)


def macros_of_nvcc(*arguments):
    """What its preprocessor is given, after the shell between them. None if nvcc refuses."""
    command = [find_nvcc(), "--dryrun", "-E", "-x", "cu", "/dev/null", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return None
    line = next(line for line in done.stderr.splitlines() if " -E " in line)
    script = "printf '%s\\0' " + line.removeprefix("#$ ")
    words = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.split("\0")
    return [words[at + 1] for at, word in enumerate(words) if word == "-D"]


VALUES = st.lists(st.sampled_from([*"a1 ,=<'\"", "\\,", "\\\\a", "\\a", '\\"', "\\ a"]), max_size=6)


@settings(max_examples=30)
@given(VALUES.map("".join))
@example("1,B=7777")
@example("W<float\\,4>")
@example('"a,b",C')
def test_a_list_is_split_as_nvcc_splits_it(value):
    try:
        ours = nvcc_syntax.items_of("--define-macro", f"A={value}")
    except ValueError:
        ours = None
    assert ours == macros_of_nvcc(f"-DA={value}")


@settings(max_examples=20)
@given(VALUES.map("".join))
def test_an_options_file_is_split_as_nvcc_splits_it(tmp_path_factory, value):
    (file := tmp_path_factory.getbasetemp() / "a.rsp").write_text(f'-DA="{value}" -DB\r\n')
    try:
        ours = [option.value for option in CommandLines(file.parent).read("-optf a.rsp", KEY)]
    except InputError:
        ours = None
    assert ours == macros_of_nvcc("-optf", file)


@settings(max_examples=20)
@given(st.text("a ,\\\"'$`", max_size=6))
def test_any_macro_reaches_nvccs_preprocessor_whole(value):
    assert macros_of_nvcc(as_nvcc_argument(f"--define-macro=A={value};")) == [f"A={value};"]


@given(st.lists(st.sampled_from([*"-=, '\"\\\n", "-D", "-I", "-Xcompiler", "-arch", "a", "-Wp,"])))
def test_any_text_is_read_or_refused(parts):
    for written in ("".join(parts), [part for part in parts if part.strip()]):
        try:
            assert all(flag.startswith("-") for flag in read(written))
        except InputError as error:
            assert error.remedy


def test_the_table_of_options_agrees_with_nvccs_help():
    listed = re.findall(r"(?m)^(--[\w-]+) ?(.*?) +\((-\S+)\)", nvcc("--help"))
    known = [entry for entry in listed if entry[0] in nvcc_syntax.LONG_NAMES]
    assert len(known) > 90
    lists = {*nvcc_syntax.LISTS, *nvcc_syntax.FOLDERS, *nvcc_syntax.FORWARDED}
    for long, value, short in known:
        assert nvcc_syntax.LONG_NAMES[short] == long
        assert (long in nvcc_syntax.TAKE_A_VALUE) == bool(value) or short in ("-MF", "-MT")
        assert (long in lists) == value.endswith(",...") or long in (
            *nvcc_syntax.IRRELEVANT,
            "--generate-code",
            "--entries",
        )


LINE = r"""
    -DA=1,B=7777 '-DCFG=W<float\,4>' -DN="4" -DS="\"a, b\"" -D 'F(x\,y)=x*y' \
    -DGONE -UGONE,NV_GONE -UBACK -DBACK=3 -UNV_BACK -DNV_BACK=5 -DNV_GONE -UNV_GONE
    -UHOST -DKEPT=2 -Xcompiler -DHOST,-UKEPT,-include,third.h
    -isystem system -I system -Ia,b -I'"c,d"' -include first.h,second.h -optf more.rsp
    -Xptxas -maxrregcount,32 -Xptxas '-O2 -v' -diag-suppress 177,550
    --fmad=true --fmad false --prec-div=true -use_fast_math
"""
SHOWS_MACROS = """
    #include <order.h>
    #include <b.h>
    #include <comma.h>
    #define TEXT_(...) #__VA_ARGS__
    #define TEXT(...) TEXT_(__VA_ARGS__)
    __device__ char text[] = TEXT(A B CFG N S F(2, 3) GONE BACK NV_GONE NV_BACK HOST KEPT
                                  ORDER IN_B COMMA FIRST SECOND THIRD FILED);
    __global__ void k(float* x) { *x = x[1] / x[2] + x[3] * x[4] + text[threadIdx.x]; }
"""


def meaning(ptx):
    text = bytes(map(int, re.search(r"text\[\d+\] = \{(.*?)\}", ptx)[1].split(",")))
    return text.decode(), set(re.findall(r"\b(?:div|fma|mul)\.[\w.]*f32", ptx))


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_line_gives_the_code_that_nvcc_gives(project, compiler):
    headers = {"system/order": "ORDER 1", "a/order": "ORDER 2", "b/b": "IN_B 3"}
    headers |= {"c,d/comma": "COMMA 4", "first": "FIRST 5", "second": "SECOND 6"}
    for name, macro in (headers | {"third": "THIRD 7"}).items():
        project.write(f"{name}.h", f"#define {macro}\n")
    project.write("more.rsp", '-DFILED="8 9"\r\n')
    project.kernel(SHOWS_MACROS, f'compiler = "{compiler}"\n{setting(LINE)}', targets=PTX).build()
    expected = meaning(nvcc_ptx("k.cu", *shlex.split(LINE.replace("\\\n", ""))))
    assert expected[0].startswith('1 7777 W<float,4> 4 "a, b" 2*3 GONE 3 NV_GONE 5 HOST 2 2 3')
    assert meaning(project.code()) == expected


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_defines_come_before_a_pre_include_and_override_shared_flags(project, compiler):
    project.write("pre.h", "#ifdef N\nenum { SEEN = N };\n#else\nenum { SEEN = 1 };\n#endif\n")
    own = f'compiler = "{compiler}"\ndefines.N = 4242\n[options]\nflags = "-DN=7 -include pre.h"'
    project.kernel("__global__ void k(int* x) { *x = SEEN; }", own, targets=PTX).build()
    assert "4242" in project.code()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["-DA=1 -DB -O3 -I."], ["-D=A=1", "-D=B", "-I=."]),
        (
            ["-DA=x - 1", '-DS="a -Db"', "-DL=n -len"],
            ["-D=A=x - 1", '-D=S="a -Db"', "-D=L=n -len"],
        ),
        (["-I my dir", "-isystem 'b c'"], ["-I=my dir", "--system-include=b c"]),
        (["-Xcompiler=-fPIC --use_fast_math"], ["-X=-fPIC", "--use_fast_math"]),
        (["-Xptxas=-v -O2"], ["--ptxas-options=-v", "--ptxas-options=-O2"]),
        (["-Xcompiler", "-a -b", '-Xcompiler "-c -d"'], ["-X=-a", "-X=-b", "-X=-c", "-X=-d"]),
        (["--compiler-options", "'-fPIC'", "-Xnvlink", "-w"], ["-X=-fPIC"]),
    ],
)
def test_an_item_is_a_word_or_a_line(written, expected):
    names = {"-D": "--define-macro", "-I": "--include-path", "-X": "--compiler-options"}
    assert read(written) == [names.get(flag[:2], flag[:2]) + flag[2:] for flag in expected]


CMAKE = r"""/usr/local/cuda/bin/nvcc -forward-unknown-to-host-compiler -DN=4 -DS="\"a b\""
    -Dk_EXPORTS --options-file CMakeFiles/k.dir/includes_CUDA.rsp -O2 -g -DNDEBUG -std=c++17 -Wall
    "--generate-code=arch=compute_90,code=[compute_90,sm_90]" -Xcompiler=-fPIC -fopenmp -pthread
    -Werror all-warnings -Xnvlink -suppress-stack-size-warning -MD -MT CMakeFiles/k.dir/k.cu.o
    -MF CMakeFiles/k.dir/k.cu.o.d -x cu -rdc=true -c /src/k.cu -o CMakeFiles/k.dir/k.cu.o"""
MESON = """nvcc -D_GLIBCXX_ASSERTIONS=1 -Ilibk.so.p -Xcompiler=-Wall,-Winvalid-pch,-Wextra
    -Werror=cross-execution-space-call,deprecated-declarations,reorder -Xcompiler=-Werror
    --std=c++17 -G -g -Xcompiler=-fPIC -Iinc -DN=4 -I.. -I. -arch sm_90 -MD -MT libk.so.p/k.cu.o
    -MF libk.so.p/k.cu.o.d -o libk.so.p/k.cu.o -c ../k.cu"""
PYTORCH = """ccache /usr/local/cuda/bin/nvcc --generate-dependencies-with-compile
    --dependency-output k.cuda.o.d -DTORCH_EXTENSION_NAME=k -DPYBIND11_STDLIB=\\"_libstdcpp\\"
    -isystem inc -D__CUDA_NO_HALF_OPERATORS__ --expt-relaxed-constexpr -DN=4
    -gencode=arch=compute_90,code=compute_90 -gencode arch=compute_90,code=sm_90
    --compiler-options ''"'"'-fPIC'"'"'' -U__CUDA_NO_HALF_OPERATORS__ --threads 4
    -Xcudafe --diag_suppress=177 -Xfatbin -compress-all -std=c++20 -c /src/k.cu -o k.cuda.o"""


def without_targets(project, source, settings):
    manifest = project.kernel(source, settings).root / "kernels.toml"
    manifest.write_text(manifest.read_text().replace('targets = ["sm_90"]\n', ""))
    return manifest


@pytest.mark.parametrize("line", [CMAKE, MESON, PYTORCH], ids=["cmake", "meson", "pytorch"])
def test_a_build_systems_line_works_as_pasted(project, line):
    project.write("inc/v.h", "#define V 1000\n")
    project.write("CMakeFiles/k.dir/includes_CUDA.rsp", f'-I"{project.root}/inc" -isystem /opt\n')
    source = "#include <v.h>\n__global__ void k(int* x) { *x = V * N + 321; }"
    without_targets(project, source, setting(line))
    assert "warning" not in project.run("build").stderr
    assert "4321" in project.code()
    assert [image["target"] for image in project.inspect()["images"]] == ["sm_90", "compute_90"]


@pytest.mark.parametrize(
    ("kind", "code", "message"),
    [
        ("all-warnings", "int unused;", "never referenced"),
        ("reorder", "struct S { int a, b; __device__ S() : b(1), a(2) {} } s;", "initializ"),
        ("deprecated-declarations", '[[deprecated("no")]] int old = 1; *x = old;', "deprecated"),
    ],
)
def test_werror_makes_an_error_of_a_warning(project, kind, code, message):
    project.kernel(f"__global__ void k(int* x) {{ {code} }}", setting(f"-Werror {kind}"))
    first = project.failure().splitlines()[0]
    assert first.startswith("k.cu:1: error: ")
    assert message in first


@pytest.mark.parametrize(
    ("flags", "targets"),
    [
        ("-arch=compute_80", ("compute_80",)),
        ("-arch=compute_80 -code=sm_80,sm_86", ("sm_80", "sm_86")),
        (r"-gencode arch=compute_90a,code=\"sm_90a,compute_90a\"", ("sm_90a", "compute_90a")),
        ("-arch=all-major", None),
    ],
)
def test_architectures_stand_in_for_targets(project, flags, targets):
    found = load_manifest(without_targets(project, KERNEL, setting(flags))).kernels["k"].targets
    assert (found and found.names) == targets
    assert load_manifest(project.kernel(KERNEL, setting(flags)).root).kernels["k"].targets is None


def test_an_extern_variable_of_relocatable_code_gets_no_definition_of_its_own(project):
    source = "extern __device__ int total;\n__global__ void k(int* x) { *x = total; }"
    assert "k.cu:1: error: extern declaration" in project.kernel(source, setting("-dc")).failure()
    project.write("total.cu", "__device__ int total = 5;")
    project.kernel(source, f'link = ["total.cu"]\n{setting("-dc")}').build()


@pytest.mark.parametrize("flags", ["-G -dopt=on", "-dopt on"])
def test_optimised_debug_code_has_signatures(project, fresh_import, flags):
    source = "struct S { int a; }; __global__ void k(S unused, float* x) { *x = 1; }"
    project.kernel(source, setting(flags)).build()
    assert [a.name for a in fresh_import("build", "pkg").k.variant().signature] == ["unused", "x"]


def test_an_options_file_is_an_input(project):
    project.write("outer.rsp", "-optf inner.rsp")
    project.write("inner.rsp", "-DN=1111")
    source = "__global__ void k(int* x) { *x = N; }"
    project.kernel(source, setting("--options-file outer.rsp"), targets=PTX).build()
    assert project.compiles() == []
    project.write("inner.rsp", "-DN=2222".encode("utf-16"))
    assert len(project.compiles()) == 1
    assert "2222" in project.code()
    project.write("inner.rsp", "-optf outer.rsp")
    assert "includes itself" in project.failure(status=2)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-DW=W<float,4>", "`4>` is not a macro's name"),
        ("-DA=x + 1", "`+` is neither a flag nor"),
        ("-DA='x", "No closing quotation"),
        ("-O3 -I", "`-I` has no value"),
        ("-optf absent.rsp", "cannot read the options file"),
        ("-arch=native", "`targets`"),
        ("-dlink a.o", "`link`"),
    ],
)
def test_a_faulty_line_is_explained(project, flags, said):
    without_targets(project, KERNEL, setting(flags))
    failure = project.failure(status=2)
    assert failure.startswith("kernels.toml:5: error: kernels.k.flags: ")
    assert said in failure
