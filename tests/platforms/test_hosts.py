"""The other files of this folder under Wine, under QEMU and on conda-forge's Python."""

import re
from pathlib import Path

import pytest

from tests.platforms.hosts import Conda, Qemu, Wine

HERE = Path(__file__).parent
HOSTS = {"win_amd64": Wine, "linux_aarch64": Qemu, "linux_x86_64": Conda}


def passed(host, *tests, **variables):
    """How many of those tests ran. All must pass."""
    options = "-q", "--tb=short", "-p", "no:cacheprovider"
    output = host.python("-m", "pytest", *options, *tests, cwd=HERE, **variables)
    return int(re.search(r"^(\d+) passed", output, re.M)[1])


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for platform, kind in HOSTS.items():
        host = kind()
        options = "--no-cache", "--out", host.spell(folder / platform)
        host.python("-m", "aotc", "build", *options, cwd=HERE / "kernels")
    return folder


@pytest.mark.xdist_group("packages")
@pytest.mark.parametrize("platform", HOSTS)
def test_each_launches_what_each_built(packages, platform):
    host = HOSTS[platform]()
    assert passed(host, "test_launching.py", AOTC_TEST_PACKAGES=host.spell(packages)) == 12


@pytest.mark.parametrize(("kind", "count"), [(Wine, 10), (Qemu, 3), (Conda, 3)])
def test_building(kind, count):
    assert passed(kind(), "test_building.py") == count


@pytest.mark.parametrize("kind", [Wine, Conda])
def test_the_tutorial(kind):
    assert passed(kind(), "test_tutorial.py") == 1


@pytest.mark.xdist_group("differential")
@pytest.mark.parametrize(("kind", "calls"), [(Wine, 10_000), (Qemu, 1_500)])
def test_the_fast_path_agrees_with_pythons(differential_sites, kind, calls):
    command = "-X", "dev", "-m", "tests.fast_path.differential", "4", str(calls)
    output = kind().python(*command, path=differential_sites, TEST_DRIVER_GPUS="90,80")
    launched, hits = map(int, output.split())
    assert launched > calls / 2 and hits > launched / 5


def test_pytorchs_dlls_pass_the_self_test():
    script = (
        "import torch; from aotc.runtime.arrays import libtorch; print(libtorch.load().why_not)"
    )
    assert Wine().python("-c", script).strip() == ""
