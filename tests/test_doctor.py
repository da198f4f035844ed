"""`aotc doctor`. The test driver runs no kernel, which the doctor must notice."""

import ctypes.util
import json
import subprocess

import pytest

# Stands in front of the test driver, and gives the results that the doctor's kernel would.
SQUARES = """
    #include <dlfcn.h>
    #include <string.h>

    extern "C" int cuLaunchKernelEx(void* config, void* kernel, void** arguments, void** extra) {
      void* driver = dlopen(DRIVER, RTLD_NOW);
      auto launch = (decltype(&cuLaunchKernelEx))dlsym(driver, "cuLaunchKernelEx");
      auto copy = (int (*)(void*, void*, size_t))dlsym(driver, "cuMemcpyHtoD_v2");
      int n = *(int*)arguments[1], *out = new int[n];
      for (int i = 0; i < n; ++i) out[i] = i * i;
      return launch(config, kernel, arguments, extra) ?: copy(*(void**)arguments[0], out, 4 * n);
    }
"""


@pytest.fixture
def doctor(project, driver_folder, monkeypatch):
    def examine(status, folder=driver_folder, **machine):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
        for name, value in machine.items():
            monkeypatch.setenv(f"TEST_DRIVER_{name.upper()}", value)
        answer = json.loads(project.run("doctor", "--json", status=status).stdout)
        assert answer["ok"] == (status == 0)
        return {
            found["subject"]: f"{found['status']}: {found['text']}" for found in answer["findings"]
        }

    return examine


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="there is a driver")
def test_a_machine_without_a_driver_can_build(project, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    lines = [line.split()[:2] for line in project.run("doctor").stdout.splitlines()]
    subjects = ["compiler", "build", "cache", "nvdisasm", "cc"]
    assert lines == [*(["ok", subject] for subject in subjects), ["note", "driver"]]


def test_wrong_results_and_a_gpu_that_is_too_old(doctor):
    findings = doctor(1, gpus="90,70", version="13000")
    assert findings["driver"].startswith("note: supports CUDA 13.0 (R580): enough for machine code")
    assert findings["GPU 0"].endswith("a kernel was launched, but 1000 of its results are wrong")
    assert findings["GPU 1"].endswith("cannot compile for sm_70")


def test_right_results(doctor, project, driver_folder):
    def link(*arguments):
        subprocess.run(["c++", "-shared", "-fPIC", *arguments, "-ldl", "-pthread"], check=True)

    inner, shim = project.root / "inner.so", project.write("shim.cpp", SQUARES)
    link(*driver_folder.glob("*.o"), "-Wl,-Bsymbolic", "-o", inner)
    link(shim, f'-DDRIVER="{inner}"', "-Wl,--no-as-needed", inner, "-o", "libcuda.so.1")
    findings = doctor(0, project.root, gpus="86")
    assert findings["GPU 0"].endswith("sm_86: a kernel for sm_86 ran, and was right")


def test_an_old_driver(doctor):
    findings = doctor(1, gpus="90", version="12040")
    assert findings["driver"].startswith("failed: supports CUDA 12.4 (R550), but code from NVRTC")
    assert findings["GPU 0"].startswith("failed")


def test_a_broken_driver_and_cache(doctor, project, monkeypatch):
    monkeypatch.setenv("AOTC_CACHE_DIR", str(project.write("file", "") / "cache"))
    findings = doctor(1, init_error="803")
    assert findings["cache"].endswith("cannot be written: Not a directory")
    assert findings["driver"].startswith("failed: cuInit failed")
