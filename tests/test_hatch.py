"""The hatchling hook, called as pip calls it. tests/full installs the wheels for real."""

import platform
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling import build as backend

import aotc
from tests.project import run_bare

EXAMPLE = Path(__file__).parents[1] / "examples" / "wheel"
BARE = """
    [project]
    name = "only-kernels"
    version = "1"
    [tool.hatch.build.hooks.aotc]
"""


@pytest.fixture
def example(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AOTC_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "example-cache"))
    ignored = shutil.ignore_patterns("_kernels", ".gitignore")
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=ignored)
    return project


@pytest.fixture
def dist(tmp_path_factory):
    return tmp_path_factory.mktemp("dist")


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def imported(wheel, script):
    """What the script prints, in a Python whose only site folder is the unpacked wheel."""
    site = wheel.with_suffix("")
    zipfile.ZipFile(wheel).extractall(site)
    return run_bare(f"import site; site.addsitedir({str(site)!r}); {script}", [])


def test_a_wheel_from_the_sdist_holds_what_a_build_writes(example, dist, monkeypatch):
    before = example.files(example.root)
    direct = contents(dist / backend.build_wheel(str(dist)))
    assert example.files(example.root) == before

    with tarfile.open(dist / backend.build_sdist(str(dist))) as sdist:
        assert not any("_kernels" in name for name in sdist.getnames())
        sdist.extractall(dist, filter="data")
    monkeypatch.chdir(dist / "saxpy-1.0")
    name = backend.build_wheel(str(dist))
    assert name == "saxpy-1.0-py3-none-any.whl"
    assert contents(dist / name) == direct
    assert b"Requires-Dist" not in direct["saxpy-1.0.dist-info/METADATA"]

    built = example.files(aotc.build().package)
    assert {n: data for n, data in direct.items() if n.startswith("saxpy/_kernels/")} == {
        f"saxpy/_kernels/{n}": data for n, data in built.items()
    }
    assert len(aotc.inspect(dist / name).to_json()["images"]) == 3


def test_an_earlier_build_in_the_tree_stays_out(example, dist):
    clean = contents(dist / backend.build_wheel(str(dist)))
    example.build("--target", "sm_80")
    assert contents(dist / backend.build_wheel(str(dist))) == clean


def test_an_editable_install_of_a_nested_package(example, dist, capsys):
    wheel = dist / backend.build_editable(str(dist))
    where = imported(wheel, "import saxpy; print(saxpy._kernels.__file__)")
    assert where == f"{example.root}/src/saxpy/_kernels/__init__.py\n"
    replace_in(example.root / "kernels.toml", 'out = "src"', "")
    with pytest.raises(SystemExit):  # or `aotc build` would leave it running the old kernels
        backend.build_editable(str(dist))
    assert "Set `out` to the folder that holds it: src" in capsys.readouterr().err


@pytest.mark.parametrize("make", [backend.build_wheel, backend.build_editable])
def test_the_package_may_not_hide_a_module_of_the_project(project, dist, capsys, make):
    project.kernel().write("pkg.py", "")
    project.write("pyproject.toml", BARE + '[tool.hatch.build]\ninclude = ["pkg.py"]')
    with pytest.raises(SystemExit):
        make(str(dist))
    assert "pkg.py: error: has the import name of pkg" in capsys.readouterr().err


@pytest.mark.parametrize("make", [backend.build_wheel, backend.build_editable])
def test_a_project_with_no_python_of_its_own(project, dist, make):
    project.kernel().write("pyproject.toml", BARE)
    wheel = dist / make(str(dist))
    where, name = imported(wheel, "import pkg; print(pkg.__file__, pkg.k.name)").split()
    assert name == "k"
    assert (Path(where).parent == project.package) == (make is backend.build_editable)


def test_a_wheel_of_only_what_was_traced(project, dist):
    project.kernel(settings='[kernels.idle]\nsource = "k.cu"\nentry = "k"').build()
    used = "import sys; sys.path.append('build'); import pkg; pkg.k(None, 1, grid=1, block=1)"
    project.run("trace", "--dry", "--", sys.executable, "-c", used)
    project.write("pyproject.toml", BARE + 'only-traced = ["used.json"]')
    wheel = dist / backend.build_wheel(str(dist))
    assert imported(wheel, "import pkg; print(pkg.k, pkg.idle)") == (
        "<kernel k, 1 variant> <idle, pruned>\n"
    )


def test_the_cpu_target_ties_the_wheel_to_its_platform(example, dist):
    replace_in(example.root / "kernels.toml", '"compute_90"', '"compute_90", "cpu"')
    name = backend.build_wheel(str(dist))
    assert name == f"saxpy-1.0-py3-none-manylinux_2_17_{platform.machine()}.whl"
    assert b"Root-Is-Purelib: false" in contents(dist / name)["saxpy-1.0.dist-info/WHEEL"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("cuda/axpy.cu", "y[i] +=", "z[i] +=", 'cuda/axpy.cu:6: error: identifier "z"'),
        ("pyproject.toml", "manifest =", "manifests =", "Did you mean `manifest`?"),
        ("pyproject.toml", '"kernels.toml"', "1", "`manifest` is not a path"),
        ("pyproject.toml", '"kernels.toml"', '"k.toml"', "k.toml: error: there is no such"),
        ("kernels.toml", '"saxpy._kernels"', '"saxpy"', "such as saxpy._kernels"),
    ],
)
def test_a_fault_stops_the_wheel_with_a_message(example, dist, capsys, file, old, new, message):
    replace_in(example.root / file, old, new)
    with pytest.raises(SystemExit):
        backend.build_wheel(str(dist))
    assert message in capsys.readouterr().err
    assert list(dist.iterdir()) == []
