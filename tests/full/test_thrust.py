"""Thrust's algorithms, which run in a kernel with `thrust::seq` but which NVRTC cannot compile."""

SOURCE = """
    #include <thrust/binary_search.h>
    #include <thrust/execution_policy.h>
    __global__ void k(const int* x, int n, bool* found) {
      *found = thrust::binary_search(thrust::seq, x, x + n, 7);
    }"""


def test_the_message_names_the_header_and_init_picks_nvcc(project):
    message = project.kernel(SOURCE).failure()
    assert message.startswith("k.cu:1: error: <thrust/binary_search.h> needs nvcc")
    (project.root / "kernels.toml").unlink()
    project.run("init", "k.cu")
    assert 'compiler = "nvcc"' in (project.root / "kernels.toml").read_text()
