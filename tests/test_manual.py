"""The manual's examples, run as they are written."""

import doctest
import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from aotc.runtime.tuning import results
from aotc.toolchain.nvidia.nvrtc import Compilation, compile_program
from tests.project import HEADER
from tests.test_tutorial import Reader, with_aotc_on_the_path

ROOT = Path(__file__).parent.parent


def blocks(page, language, heading=None):
    """A page's code blocks in one language; with `heading`, only those up to the next heading."""
    text = (ROOT / page).read_text()
    if heading:
        text = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.S | re.M)[1]
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def replay(sessions, names):
    """Run Python sessions, which must print what they show. Returns the names that they leave."""
    test = doctest.DocTestParser().get_doctest("\n".join(sessions), names, "page", None, 0)
    runner, report = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), []
    failed, attempted = runner.run(test, out=report.append, clear_globs=False)
    assert attempted and not failed, "".join(report)
    return test.globs


def without_a_gpu(script, site):
    environment = os.environ | {"PYTHONPATH": str(site), "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


def test_the_readmes_first_screen(project, driver, fresh_import):
    opening = re.sub(r"\$ pip .*\n", "", (ROOT / "README.md").read_text())
    Reader(project.root, with_aotc_on_the_path()).follow(opening)

    fresh_import("build", "mykernels")
    exec(blocks("README.md", "python")[0], {})
    launch = driver.launch()
    assert launch.arguments[1::2] == [struct.pack("d", 2), struct.pack("i", 4)]


def test_the_manifest_page_and_the_python_api(project):
    shutil.copytree(ROOT / "templates", project.root / "templates")
    project.write("kernels.toml", blocks("docs/manifest.md", "toml")[0])
    assert project.build("--target", "90")["variants"] == 5
    shutil.copy(ROOT / "kernels.toml", project.root)
    names = {}
    exec(blocks("docs/cli.md", "python")[0], names)
    assert "double* y" in names["source"]


def test_the_first_commands_on_the_command_line(project):
    for line in blocks("docs/cli.md", "sh")[0].splitlines():
        printed = project.run(*shlex.split(line, comments=True)[1:]).stdout
    assert "const double* x" in printed


def test_the_page_on_builds(project):
    shutil.copytree(ROOT / "templates", project.root / "templates")
    shutil.copy(ROOT / "kernels.toml", project.root)
    Reader(project.root, with_aotc_on_the_path()).follow((ROOT / "docs/builds.md").read_text())
    reasons = project.compiles("--kernel", "softmax", "--target", "80 90")
    assert reasons == ["templates/reduce.cuh changed"] * 2


def test_the_page_on_shapes(project, driver, fresh_import):
    project.write("kernels.cu", "\n".join(blocks("docs/shapes.md", "cuda")))
    header = HEADER.replace("pkg", "mykernels")
    project.write("kernels.toml", header + "\n".join(blocks("docs/shapes.md", "toml")))
    project.build()
    package = fresh_import("build", "mykernels")
    x = package.runtime.Buffer((4, 8, 64), "float16")
    names = {"mykernels": package, "runtime": package.runtime, "x": x}
    names["matrix"] = package.runtime.Buffer((128, 64), "float16")
    exec("\n".join(blocks("docs/shapes.md", "python")), names)
    assert [launch.grid[0] for launch in driver.events("launch")] == [32, 32, 32, 128, 128, 2]
    with pytest.raises(ValueError) as raised:
        package.softmax(x, package.runtime.Buffer((32, 60), "float16"))
    assert f"ValueError: {raised.value}\n" == blocks("docs/shapes.md", "text")[0]
    replay(blocks("docs/shapes.md", "pycon"), names)


def test_the_page_on_hopper(project, fresh_import):
    def first(language):
        return blocks("docs/hopper.md", language)[0]

    project.write("tile_sums.cu", first("cuda"))
    project.write("kernels.toml", first("toml"))
    assert "warning" not in project.run("build").stderr
    replay([first("pycon")], {"mykernels": fresh_import("build", "mykernels")})


def test_the_page_on_sources(project):
    tables = []
    for number, source in enumerate(blocks("docs/sources.md", "cuda")):
        if "__global__" in source:
            project.write(f"{number}.cu", source)
            tables.append(f"[kernels.{re.search(r'void (.*?)[(]', source)[1]}]")
            tables.append(f'source = "{number}.cu"')
    project.write("kernels.toml", HEADER + "\n".join(tables))
    assert project.build()["variants"] == 4
    assert "_Z7row_maxPKfPfl" in [row["symbol"] for row in project.inspect()["functions"]]


def test_the_page_on_arrays(examples, k, driver, fresh_import):
    fresh_import(examples.parent, "mykernels")
    first, second = driver.stream(), driver.stream()
    names = {"mykernels": k, "first": first, "second": second}
    replay(blocks("docs/frameworks.md", "pycon"), names)
    *_, on_first, on_second, on_gpu_1 = driver.events("launch")
    assert (on_first.stream, on_second.stream, on_gpu_1.device) == (first, second, 1)


def test_the_move_from_cupy(project, driver, fresh_import):
    project.write("scale.cu", blocks("docs/migrating.md", "cuda")[-1])
    project.write("kernels.toml", HEADER + blocks("docs/migrating.md", "toml")[1])
    project.build()
    package = fresh_import("build", "pkg")
    x = package.runtime.Buffer(1000, "float64")
    exec(blocks("docs/migrating.md", "python")[-1], {"mykernels": package, "x": x})
    launch = driver.launch()
    assert (launch.grid[0], launch.arguments[1]) == (4, struct.pack("d", 2))


def test_the_calling_page(examples, driver, fresh_import):
    x = fresh_import(examples.parent, "mykernels").runtime.Buffer(1000, "float32")
    exec(blocks("docs/calling.md", "python")[0], {"x": x, "y": x, "n": 1000, "s": driver.stream()})
    assert [launch.grid[0] for launch in driver.events("launch")] == [4, 8, 64, 4]


def test_the_calling_pages_variables(k, driver):
    exec(blocks("docs/calling.md", "python")[1], {"mykernels": k})
    assert [k.filter.globals.on(gpu)["taps"] for gpu in (0, 1)] == [(0.25, 0.5, 0.25), (0, 1, 0)]


def test_the_calling_pages_fast_path(k, driver):
    x, example = k.runtime.Buffer(300, "float32"), blocks("docs/calling.md", "python")[2]
    exec(example, names := {"mykernels": k, "x": x, "y": x})
    assert names["info"] == json.loads(example.partition("#")[2])


def test_the_linking_page(project, driver, fresh_import):
    op = 'extern "C" __device__ float op(float x)'
    project.write("apply.cu", f"{op}; __global__ void apply(float* x, int n) {{ *x = op(n); }}")
    project.write("kernels.toml", HEADER + blocks("docs/linking.md", "toml")[1])
    ptx = compile_program(
        Compilation("op.cu", f"{op} {{ return -x; }}", ["-rdc=true", "--no-cache"], [], {})
    ).ptx
    project.write("op.ptx", ptx), project.build()
    package = fresh_import("build", "pkg")
    names = {"mykernels": package, "runtime": package.runtime, "x": 256, "n": 600}
    exec(blocks("docs/linking.md", "python")[0], names)
    assert driver.launch().grid == (3, 1, 1)


def test_the_commands_on_tuning(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "build")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    shutil.copytree(ROOT / "templates", project.root / "templates")
    rest = 'source = "templates/axpy.cu.j2"\nblock = "BLOCK"\ngrid = "cdiv(n, BLOCK)"'
    header = '[package]\nname = "mykernels"\ntargets = ["cpu"]\n'
    project.write("kernels.toml", header + blocks("docs/tuning.md", "toml")[0] + rest)
    project.write("app.py", blocks("docs/cpu.md", "python")[0])
    for line in blocks("docs/tuning.md", "sh")[0].replace("python", sys.executable).splitlines():
        said = project.run(*shlex.split(line, comments=True)[1:]).stderr
    assert re.search("pruned [23] of 4 variants", said)


def test_the_pages_on_the_cpu_and_the_service(examples):
    pages = "docs/cpu.md", "docs/sanitizer.md", "docs/service.md"
    script = "\n".join(block for page in pages for block in blocks(page, "python"))
    printed = without_a_gpu(f"{script}\nprint(y.to_numpy()[0], c.trace())", examples.parent)
    assert re.search(r"axpy\[T=float, BLOCK=256\] +cpu +2 ", printed)
    assert printed.endswith("5.0 4.0\n")


def test_the_page_on_tuning(examples):
    printed = without_a_gpu(blocks("docs/tuning.md", "python")[0], examples.parent)
    assert printed == "Counter({'axpy[T=__half, BLOCK=256]': 1})\n"
    assert len(results.parse(blocks("docs/tuning.md", "json")[0])) == 1


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / file if file else page).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
        assert not anchor or anchor in anchors
