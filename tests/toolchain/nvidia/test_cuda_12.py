"""What only CUDA 12 does. `make test-cu12` runs these."""

import pytest

from tests.toolkit import MAJOR

pytestmark = pytest.mark.skipif(MAJOR != 12, reason="it needs CUDA 12")


def test_a_v100_build_for_r525_warns_only_of_the_users_own_code(project):
    source = """
        #include <cub/block/block_reduce.cuh>
        [[deprecated]] __device__ float old() { return 1; }
        __global__ void k(float* x) { *x = cub::BlockReduce<float, 64>().Sum(*x) + old(); }"""
    messages = project.kernel(source, targets=["sm_70"]).run("build").stderr
    (warning,) = [line for line in messages.splitlines() if "warning" in line]
    assert warning.startswith('k.cu:3: warning: function "old"')
    (coverage,) = project.inspect("--gpu", "V100", "--driver", "525")["coverage"]
    assert coverage["status"] == "native"
