import gc
import importlib
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import aotc

pytest.register_assert_rewrite("tests.driver", "tests.project")

from tests.driver import DRIVER_LIBRARY, Driver, build_driver  # noqa: E402
from tests.project import Project  # noqa: E402

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# GPU 0 and GPU 1 have machine code in tests/kernels, and GPU 2 has only PTX.
GPUS = "90,80,100"


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_users_settings(tmp_path_factory):
    for name in list(os.environ):
        if name.startswith(("COLUMNS", "GITHUB_ACTIONS", "AOTC_REMOTE_", "AOTC_SCHEDULER")):
            del os.environ[name]
    os.environ["AOTC_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def project(tmp_path, tmp_path_factory, monkeypatch):
    """The working directory, with an empty cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AOTC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    return Project(tmp_path)


@pytest.fixture(scope="session")
def driver_folder(pytestconfig):
    if folder := os.environ.get(
        "TEST_DRIVER_FOLDER"
    ):  # cross-compiled, by tests/platforms/hosts.py
        return Path(folder)
    return build_driver(pytestconfig.cache.mkdir("driver"))


@pytest.fixture(scope="session")
def loaded_driver(driver_folder):
    # Once it is loaded, the system gives it to whoever asks for it by name.
    os.environ["TEST_DRIVER_GPUS"] = GPUS
    driver = Driver(driver_folder / DRIVER_LIBRARY)
    driver.call("cuInit", 0)
    return driver


@pytest.fixture
def driver(loaded_driver):
    """Fails the test if the driver had to refuse a call, or a context was left current."""
    loaded_driver.take_refusals()
    yield loaded_driver
    loaded_driver.forget_scripts()
    assert loaded_driver.take_refusals() == []
    assert loaded_driver.current_context() is None


@pytest.fixture
def no_garbage(driver):
    """For a test that counts frees: earlier tests' Buffers would be collected at any time."""
    gc.collect()
    driver.events()


def built_site(tmp_path_factory, project):
    """A folder with the package of a project in this repository."""
    folder = tmp_path_factory.mktemp("site")
    aotc.build(ROOT / project, out=folder)
    return folder


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/kernels")


@pytest.fixture(scope="session")
def portable_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/cpu/kernels")


@pytest.fixture(scope="session")
def racy_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/sanitizer/kernels")


@pytest.fixture(scope="session")
def hopper_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/hopper/kernels")


@pytest.fixture(scope="session")
def tunable_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/tuning/kernels")


@pytest.fixture(scope="session")
def contracts_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/contracts/kernels")


@pytest.fixture(scope="session")
def stateful_site(tmp_path_factory):
    return built_site(tmp_path_factory, "tests/full/stateful")


@pytest.fixture(scope="session")
def differential_sites(site, tunable_site, contracts_site):
    return [site, tunable_site, contracts_site]


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """The package of the repository's own kernels.toml."""
    return aotc.build(ROOT, out=tmp_path_factory.mktemp("examples")).package


@pytest.fixture
def fresh_import(monkeypatch):
    """Imports a package anew, so that it has loaded nothing yet."""
    names = []

    def load(folder, name):
        names.append(name)
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module(name)

    yield load
    for module in [m for m in sys.modules if m.partition(".")[0] in names]:
        del sys.modules[module]


@pytest.fixture
def k(site, driver, fresh_import):
    return fresh_import(site, "samples")


@pytest.fixture
def p(portable_site, driver, fresh_import):
    return fresh_import(portable_site, "portable")


@pytest.fixture
def racy(racy_site, fresh_import):
    return fresh_import(racy_site, "racy")


@pytest.fixture
def hopper(hopper_site, fresh_import):
    return fresh_import(hopper_site, "hopper")


@pytest.fixture
def t(tunable_site, driver, fresh_import):
    return fresh_import(tunable_site, "tunable")


@pytest.fixture
def c(contracts_site, driver, fresh_import):
    return fresh_import(contracts_site, "contracts")


@pytest.fixture
def s(stateful_site, driver, fresh_import):
    return fresh_import(stateful_site, "stateful")
