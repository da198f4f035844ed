"""Which clusters a driver launches, and what it expects under `__block_size__`."""

from ctypes import c_size_t

import probes

from .api import (
    CLUSTER,
    COOPERATIVE,
    attributes_of,
    config,
    cuda,
    enter_primary_context,
    function_of,
    integers,
    launch,
    query,
    zeros,
)

SINCE = 90
NON_PORTABLE_CLUSTER = 14  # a CUfunction_attribute
# The blocks of a grid, and those of the cluster that the launch asks for.
SHAPES = [(4, None), (3, None), (4, 0), (4, 1), (4, 2), (3, 2), (3, 3), (8, 8), (16, 16), (17, 17)]

kernels = probes.clusters


def launch_in(cluster, function, total, blocks, threads=1):
    attributes = [] if cluster is None else [(CLUSTER, cluster, 1, 1)]
    return launch(
        function, total, grid=(blocks, 1, 1), block=(threads, 1, 1), attributes=attributes
    )


def attributes():
    enter_primary_context()
    for kernel in kernels:
        yield kernel.name, attributes_of(function_of(kernel))


def sizes():
    enter_primary_context()
    total = zeros()
    for kernel in (probes.limits.plain, kernels.in_pairs, kernels.in_clusters, kernels.in_few):
        function = function_of(kernel)
        for name in (kernel.name, f"{kernel.name}, with large clusters allowed"):
            for blocks, cluster in SHAPES:
                status = launch_in(cluster, function, total, blocks)
                yield f"{name}: {blocks} blocks in clusters of {cluster}", status
            size = query("cuOccupancyMaxPotentialClusterSize", function, config(grid=(2, 1, 1)))
            yield f"{name}: the largest cluster", size
            cuda.cuFuncSetAttribute(function, NON_PORTABLE_CLUSTER, 1)
    function, both = function_of(probes.limits.plain), [(CLUSTER, 2, 1, 1), (COOPERATIVE, 1, 0, 0)]
    yield "cooperative clusters", launch(function, total, grid=(2, 1, 1), attributes=both)


def occupancy():
    """Whether a query can tell which clusters a launch would refuse."""
    enter_primary_context()
    for kernel in (probes.limits.plain, kernels.in_clusters, kernels.in_few):
        function = function_of(kernel)
        cuda.cuFuncSetAttribute(function, NON_PORTABLE_CLUSTER, 1)
        for size in (4, 8, 16, 17):
            shape = config(grid=(size, 1, 1), attributes=[(CLUSTER, size, 1, 1)])
            largest = query("cuOccupancyMaxPotentialClusterSize", function, shape)
            yield f"{kernel.name}: the largest cluster, given {size}", largest


def block_size():
    """The kernel declares blocks of 32 threads in clusters of two, and counts its threads."""
    enter_primary_context()
    function = function_of(kernels.sized)
    shapes = [(3, width, None) for width in (1, 16, 32, 64)] + [(4, 32, 2), (4, 32, 1), (3, 32, 2)]
    for grid, width, cluster in shapes:
        total, shape = zeros(), f"a grid of {grid}, a block of {width} and a cluster of {cluster}"
        yield shape, launch_in(cluster, function, total, grid, width)
        yield f"ran: threads with {shape}", integers(total, 1)[0]
    for width in (1, 32):
        blocks = query("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, width, c_size_t(0))
        yield f"resident blocks of {width}", blocks


SURVEYS = [attributes, sizes, occupancy, block_size]
