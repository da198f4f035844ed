import struct

from tests.test_manual import blocks

PAGE = "docs/migrating.md"


def test_the_pages_example(project, driver, fresh_import):
    project.write("scale.cu", blocks(PAGE, "cuda")[0])
    project.write("kernels.toml", blocks(PAGE, "toml")[0])
    project.build()
    x = fresh_import("build", "mykernels").runtime.Buffer(1000, "float64")
    exec(blocks(PAGE, "python")[0], {"x": x, "n": 1000})
    launch = driver.launch()
    assert (launch.grid[0], launch.arguments[1]) == (4, struct.pack("d", 2))
