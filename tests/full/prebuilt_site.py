"""A pytest plugin that runs tests on the packages in AOTC_PACKAGES, in place of conftest.py.

It drops the tests that need a build or the test driver.
"""

import importlib
import os
import sys
from functools import partial
from pathlib import Path

import pytest

from tests import project

# A Python that a test starts has a bare environment, and must get the same sanitizer.
_SETTINGS = "LD_PRELOAD", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"
project.run_bare = partial(project.run_bare, **{name: os.environ[name] for name in _SETTINGS})

_NEEDS_CONFTEST = {"project", "examples", "driver", "driver_folder", "k"}


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if _needs_only_the_packages(item)]


def _needs_only_the_packages(item):
    # pytest lists a test's parameters among its fixtures, and a GEMM has one named `k`.
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    fixtures = set(item.fixturenames) - set(parameters)
    return fixtures & {"p", "portable_site", "racy", "hopper"} and not fixtures & _NEEDS_CONFTEST


@pytest.fixture
def portable_site():
    return Path(os.environ["AOTC_PACKAGES"])


@pytest.fixture(scope="session")
def p():
    sys.path.insert(0, os.environ["AOTC_PACKAGES"])
    return importlib.import_module("portable")


@pytest.fixture(scope="session")
def racy():
    sys.path.insert(0, os.environ["AOTC_PACKAGES"])
    return importlib.import_module("racy")


@pytest.fixture(scope="session")
def hopper():
    sys.path.insert(0, os.environ["AOTC_PACKAGES"])
    return importlib.import_module("hopper")
