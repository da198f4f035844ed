"""Building for the cpu target, and being told what cannot run there."""

import json
import shutil

import numpy as np
import pytest

from aotc.toolchain.host_compiler import compile_library, find_host_compiler

SHAPE = "block = 1\ngrid = 1\n"


@pytest.fixture
def result_of_k(project, fresh_import):
    def run():
        package = fresh_import(project.root / "build", "pkg")
        package.k(x := np.zeros(1, "f4"))
        return x[0]

    return run


@pytest.mark.parametrize(
    ("header", "body", "message"),
    [
        (
            "",
            "*x = tex1Dfetch<float>(*x, 0);",
            "k.cu:3: error: the cpu target cannot run the instr",
        ),
        ("", "surf1Dwrite(1, *x, 0);", "cannot run the instruction `sust.b.1d.b32.trap`"),
        (
            "",
            'asm("{ .reg .b16 at; cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::"'
            '"complete_tx::bytes [%1], [%0, {0, 0, 0}], [%1], {at}; }" :: "l"(x), "r"(0));',
            "k.cu:3: error: the cpu target cannot run the instruction `cp.async.bulk.tensor.3d.",
        ),
        (
            "",
            'asm("mov.b32 %0, %%pm0;" : "=r"(*(int*)x));',
            "k.cu:3: error: the cpu target cannot run the register %pm0",
        ),
        (
            "",
            'asm("vadd.u32.u32.u32.sat %0, %0, %0;" : "+r"(*(int*)x));',
            "cannot run `vadd.u32.u32.u32.sat`, whose results on a GPU are not always those of",
        ),
        ("__global__ void child() {}", "child<<<1, 1>>>();", "cannot run dynamic parallelism"),
    ],
)
def test_what_cannot_run_is_named(project, header, body, message):
    source = f"{header} // 1\n__global__ void k(float* x) {{\n{body}\n}}"
    failure = project.kernel(source, targets=["sm_90", "cpu"]).failure("--target", "cpu")
    assert message in failure
    assert "for cpu\n" in failure
    assert "`#ifdef __AOTC_CPU__`, or have it `emulate` an older GPU" in failure


EMULATED = """
    __global__ void k(float* x) {
      *x = __CUDA_ARCH__;
    #ifdef __CUDA_ARCH_FEAT_SM90_ALL
      *x += 0.5;
    #endif
    }
"""


def test_the_gpu_that_is_emulated(project, result_of_k):
    project.kernel(EMULATED, SHAPE, targets=["sm_100", "sm_90a", "compute_90", "cpu"])
    project.build("--target", "cpu")
    assert result_of_k() == 900.5
    project.kernel(EMULATED, f'{SHAPE}[options]\nemulate = "9.0a"', targets=["cpu"])
    assert project.compiles() == []
    project.kernel(
        EMULATED, f'{SHAPE}emulate = "sm_86"\n[options]\nemulate = "9.0a"', targets=["cpu"]
    )
    assert project.compiles() == ["the options changed: now as sm_86, no longer as sm_90a"]


def test_redux_of_floats(project, fresh_import):
    """CUB's warp reductions use it for sm_100a, which the cpu target may play by default."""
    forms = ["min", "max", "min.abs", "max.abs", "min.NaN", "max.NaN"]
    statements = (
        f'asm volatile("redux.sync.{form}.f32 %0, %1, -1;" : "=f"(y[{at}]) : "f"(own));'
        for at, form in enumerate(forms)
    )
    source = f"""__global__ void k(const float* x, float* out) {{
      float own = x[threadIdx.x], y[6]; {" ".join(statements)}
      if (threadIdx.x == 0) memcpy(out, y, sizeof y);
    }}"""
    project.kernel(source, targets=["sm_100a", "cpu"]).build("--target", "cpu")
    k, nan, inf = fresh_import(project.root / "build", "pkg").k, np.nan, np.inf
    for values, wanted in [
        ([-3, -0.5, 2, -1], [-3, 2, 0.5, 3, -3, 2]),
        ([-inf, -nan, -2, nan], [-inf, -2, 2, inf, nan, nan]),
        ([0.0, -0.0], [-0.0, 0, 0, 0, -0.0, 0]),
        ([-nan], [nan] * 6),
    ]:
        k(np.resize(np.float32(values), 32), out := np.zeros(6, "f4"), grid=1, block=32)
        bits = np.where(np.isnan(wanted), 0x7FFFFFFF, np.float32(wanted).view("u4"))
        assert list(out.view("u4")) == list(bits)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ('"cpu"', "'cpu' is not a GPU"),
        ('"compute_90"', "'compute_90' is not a GPU"),
        ('"sm_80a"', "the `a` suffix starts at sm_90"),
        ('"sm_99"', "cannot compile for sm_99"),
        ("90", "expected a string"),
    ],
)
def test_a_wrong_gpu_to_emulate(project, value, message):
    failure = project.kernel(settings=f"emulate = {value}", targets=["cpu"]).failure(status=2)
    assert "kernels.toml:6: error: kernels.k.emulate: " in failure
    assert message in failure


def test_a_source_as_people_write_them(project, result_of_k):
    """A texture does no harm where it is guarded, or where no listed kernel reaches it."""
    project.write("inc dir/é.h", "\ufeff#define FROM_HEADER 1\r")
    source = """
        #include <cuda/std/limits>
        #include <cuda_runtime.h>
        #include <device_launch_parameters.h>
        #include <memory>
        #include "é.h"
        __device__ unsigned texel() { return tex1Dfetch<unsigned>(1, 0); }
        __global__ void unlisted(unsigned* out) { *out = texel(); }
        static __device__ __noinline__ int size(int gridDim) { return gridDim + sizeof("asm("); }
        namespace {
        __global__ void k(float* __restrict__ x) {
          asm volatile("" ::: "memory");
        #if defined(__CUDACC__) && __CUDA_ARCH__ == 860
          *x = size(N) + FROM_HEADER + cuda::std::numeric_limits<T>::max();
        #endif
        #ifndef __AOTC_CPU__
          *x = texel();
        #endif
        }
        }
    """
    settings = (
        'defines = { T = "unsigned char", N = 1000 }\ninclude_dirs = ["inc dir"]\nstd = "c++17"'
    )
    project.kernel(source, SHAPE + settings, targets=["sm_86", "sm_90", "CPU"]).build()
    assert result_of_k() == 1000 + 5 + 1 + 255


def test_the_carry_flag_is_the_inverse_of_a_borrow(project, result_of_k):
    source = """
        __global__ void k(float* x) {
          unsigned d, borrowed, fitted;
          asm("sub.cc.u32 %0, 1, 2; addc.u32 %1, 0, 0;" : "=r"(d), "=r"(borrowed));
          asm("sub.cc.u32 %0, 2, 1; addc.u32 %1, 0, 0;" : "=r"(d), "=r"(fitted));
          *x = 10 * borrowed + fitted;
        }"""
    project.kernel(source, SHAPE, targets=["cpu"]).build()
    assert result_of_k() == 1


def test_a_source_written_for_nvrtc_alone(project, result_of_k):
    source = """
        #define threads 2
        typedef long long int64_t;
        constexpr float M_PI = 3;
        __constant__ float gamma = 10;
        __device__ float random() { return 100; }
        struct Cell { float value; __device__ Cell() {} };
        __global__ void k(float* x) {
          extern __shared__ Cell cells[];
          __shared__ alignas(sizeof(float4)) volatile float synced[threads];
          for (int64_t turn = 0; turn < *x + 3; ++turn) {
            synced[threadIdx.x] = M_PI + gamma + random();
            __syncwarp();
            cells[0].value = synced[0];
            __syncwarp();
          }
          *x = cells[0].value;
        }
    """
    project.kernel(source, f"{SHAPE}shared = 4", targets=["cpu"]).build()
    assert result_of_k() == 113


def test_linked_sources_and_the_cache(project, result_of_k):
    project.write("scale.h", "#define SCALE 2")
    helper = (
        '#include "scale.h"\n__device__ float gain = SCALE; __device__ float f() { return gain; }'
    )
    project.write("f.cu", helper)
    source = "__device__ float f(); __global__ void k(float* x) { *x = f(); }"
    project.kernel(source, f'{SHAPE}link = ["f.cu"]', targets=["cpu"])
    assert len(project.compiles()) == 1
    assert not list(project.package.rglob("*.fatbin"))
    assert project.inspect()["on_cpu"] == ["k"]
    assert (
        "The cpu target has 1 variant."
        in project.run(
            "inspect",
        ).stdout
    )
    project.run("inspect", "--show", "sizes")
    project.run("diff", project.package, project.package)
    shutil.rmtree(project.package)
    assert project.compiles() == []

    project.write("scale.h", "#define SCALE 3")
    assert project.compiles() == ["scale.h changed"]
    assert len(list(project.package.glob("_kernels/*.so"))) == 1
    assert result_of_k() == 3

    project.write("f.cu", "")
    assert "cannot run a call of `f()`, which no source defines for it" in project.failure()
    project.write("f.ptx", "")
    project.kernel(source, 'link = ["f.ptx"]', targets=["cpu"])
    assert "the cpu target cannot link f.ptx" in project.failure(status=2)


def test_the_library_is_the_same_in_any_folder(project, tmp_path_factory):
    project.write("a.h", "#include <cuda_fp16.h>\n__device__ void f(int n) { assert(7 / n); }")
    project.kernel('#include "a.h"\n__global__ void k(int n) { f(n); }', targets=["cpu"]).build()
    elsewhere = shutil.copytree(project.root, tmp_path_factory.mktemp("other") / "copy")
    project.build("-m", elsewhere, "--no-cache")
    assert project.files(elsewhere / "build/pkg") == project.files()
    (library,) = project.package.glob("_kernels/*.so")
    assert b"site-packages" not in library.read_bytes()


def test_host_code_under_nvcc(project, result_of_k):
    source = """
        #include <vector>
        __global__ void k(float* x) { *x = 4; }
        int main() { std::vector<float> v(1); float* x; cudaMalloc(&x, 4); k<<<1, 1>>>(x); }
    """
    project.kernel(source, f'{SHAPE}compiler = "nvcc"', targets=["cpu"]).build()
    assert result_of_k() == 4


def test_without_a_host_compiler(project, monkeypatch):
    project.kernel(targets=["sm_90", "cpu"])
    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        for _ in range(2):
            result = project.run("build", "--json")
            assert "no host compiler, so the cpu target is left out of k" in result.stderr
        assert json.loads(result.stdout)["cached"] == 1
        assert "cpu is the only target" in project.failure("--target", "cpu", status=2)
    assert [job["targets"] for job in project.build()["compiles"]] == [["cpu"]]


@pytest.mark.parametrize(
    ("cc", "cxx", "expected"),
    [("cc -O1", "c++", ["cc", "-O1"]), (" ", "c++ -O1", ["c++", "-O1"]), ("", "", ["cc"])],
)
def test_cc_names_the_compiler_and_then_cxx(monkeypatch, cc, cxx, expected):
    monkeypatch.setenv("CC", cc)
    monkeypatch.setenv("CXX", cxx)
    assert find_host_compiler() == [shutil.which(expected[0]), *expected[1:]]


def test_a_compiler_behind_a_launcher(monkeypatch):
    """As in CC="ccache cc", which has the form of Zig's command, but takes other flags."""
    monkeypatch.setenv("CC", "env cc")
    assert compile_library('#include "kernel.h"', is_debug=False).startswith(b"\x7fELF")


def test_each_kernel_has_only_its_own_shared_memory(project, fresh_import):
    source = """
        __device__ __noinline__ int* common() { __shared__ int cells[8]; return cells; }

        template <int N>
        __global__ void k(unsigned* out) {
          __shared__ int tile[10000];
          extern __shared__ int rest[];
          tile[out[0]] = common()[out[0]] = rest[out[0]] = N;
          __syncthreads();
          out[0] = tile[0] + common()[0] + rest[0];
          asm("mov.u32 %0, %%total_smem_size;" : "=r"(out[1]));
        }
    """
    settings = 'entry = "k<{{ N }}>"\nparams = { N = [1, 2, 3, 4, 5, 6] }'
    project.kernel(source, settings, targets=["cpu"]).build()
    for variant in fresh_import("build", "pkg").k.variants:
        variant(out := np.zeros(2, "u4"), grid=1, block=1, shared=4)
        assert out[0] == 3 * variant.metadata["params"]["N"] and 40_000 < out[1] < 43_000
