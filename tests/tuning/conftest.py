from pathlib import Path

import pytest

import aotc

KERNELS = Path(__file__).with_name("kernels")


@pytest.fixture(scope="session")
def tunable_site(tmp_path_factory):
    return aotc.build(KERNELS, out=tmp_path_factory.mktemp("site")).package.parent


@pytest.fixture
def t(tunable_site, driver, fresh_import):
    return fresh_import(tunable_site, "tunable")
