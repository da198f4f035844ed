"""A cache that machines share, here a folder. tests/full has it on an S3 server."""

import json
import os
import shutil
import sys
import time

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from aotc.cache.bucket import Bucket, without_credentials
from aotc.cache.remote import Remote
from aotc.cache.store import key_of
from aotc.toolchain.deps.inputs import Files

SOURCE = '#include "n.h"\nextern "C" __global__ void k(int* x) { *x = N; }\n'


@pytest.fixture
def remote(tmp_path_factory):
    return tmp_path_factory.mktemp("remote")


@pytest.fixture
def shared(project, remote, monkeypatch):
    monkeypatch.setenv("AOTC_REMOTE_CACHE", str(remote))
    project.write("n.h", "#define N 1")
    return project.kernel(SOURCE, targets=["sm_80", "sm_90"])


def on_a_new_machine(project, *arguments):
    """The counts of jobs compiled and downloaded, and the warnings."""
    shutil.rmtree(os.environ["AOTC_CACHE_DIR"], ignore_errors=True)
    shutil.rmtree(project.package, ignore_errors=True)
    result = project.run("build", "--json", *arguments)
    report = json.loads(result.stdout)
    warnings = [line for line in result.stderr.splitlines() if "warning" in line]
    return report["compiled"], report["downloaded"], *warnings


def entries(remote):
    return sorted(path for path in remote.rglob("*") if path.is_file())


def test_another_machine_compiles_nothing(shared, remote):
    assert on_a_new_machine(shared) == (2, 0)
    files = shared.files()
    assert len(entries(remote)) == 2
    assert on_a_new_machine(shared, "--plan") == (0, 2)
    assert on_a_new_machine(shared) == (0, 2)
    assert shared.files() == files

    shutil.rmtree(shared.package)
    assert shared.build().items() >= {"compiled": 0, "downloaded": 0}.items()  # local first


def test_each_state_of_a_header_has_its_own_entry(shared):
    for value, counts in [(1, (2, 0)), (2, (2, 0)), (1, (0, 2)), (2, (0, 2))]:
        shared.write("n.h", f"#define N {value}")
        assert on_a_new_machine(shared) == counts


def test_links_are_shared_too(shared, remote):
    shared.kernel(SOURCE, "lto = true").build()
    written = {path: path.stat().st_mtime_ns for path in entries(remote)}
    assert len(written) == 2
    assert on_a_new_machine(shared) == (0, 1)
    assert {path: path.stat().st_mtime_ns for path in entries(remote)} == written


def test_read_only(shared, remote, monkeypatch):
    assert on_a_new_machine(shared, "--remote-read-only") == (
        *(2, 0),
        f"{remote}: warning: the remote cache holds nothing",
    )
    on_a_new_machine(shared, "--target", "80")
    monkeypatch.setenv("AOTC_REMOTE_READ_ONLY", "true")
    assert on_a_new_machine(shared) == (1, 1)
    assert len(entries(remote)) == 1
    monkeypatch.setenv("AOTC_REMOTE_READ_ONLY", "ture")
    assert "'ture' is not a choice" in shared.failure(status=2)


def test_damaged_entries_cost_one_warning_and_are_replaced(shared, remote):
    shared.build()
    files, (first, second) = shared.files(), entries(remote)
    first.write_bytes(second.read_bytes())  # sound, but another job's
    second.write_bytes(second.read_bytes()[:-1])
    compiled, downloaded, warning = on_a_new_machine(shared)
    assert (compiled, downloaded, shared.files()) == (2, 0, files)
    assert "holds a damaged entry" in warning
    assert on_a_new_machine(shared) == (0, 2)


def test_a_remote_that_never_answers_costs_one_warning(shared, remote):
    shared.build("--cache-dir", "first")
    for path in entries(remote):
        path.unlink()
        os.mkfifo(path)
    build = shared.start("--remote-timeout", "0.5", "-o", "again")
    messages = build.communicate(timeout=120)[1]
    assert (build.returncode, messages.count("warning")) == (0, 1)
    assert "too slow for the timeout of 0.5 s" in messages
    assert shared.files(shared.root / "again/pkg") == shared.files()


def test_a_remote_that_cannot_be_written_costs_one_warning(shared):
    shared.write("file", "")
    *_, warning = on_a_new_machine(shared, "--remote-cache", "file/cache")
    assert warning == "file/cache: warning: the remote cache was left out: Not a directory"


class Troubled(MemoryFileSystem):
    protocol = "troubled"

    def ls(self, path, **options):
        if "slow" not in path:
            raise RuntimeError(f"no route to {path}")
        time.sleep(0.4)
        return []


fsspec.register_implementation(Troubled.protocol, Troubled, clobber=True)


def test_answers_that_each_beat_the_timeout_cannot_add_up_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("aotc.cache.remote._THREADS", 1)
    remote = Remote("troubled://slow", read_only=False, timeout=1)
    assert remote.fetch([key_of(number) for number in range(50)], Files(tmp_path)) == []
    remote.close()
    assert "too slow" in remote.fault.cause


def test_credentials_reach_no_message(shared):
    result = shared.run("build", "--json", "--remote-cache", "troubled://me:hush@host/c?sig=hush")
    assert "troubled://host/c: warning: the remote cache was left out" in result.stderr
    refusal = shared.run("build", "-o", "new", "--remote-cache", "no://me:hush@host", status=2)
    assert "no://host: error: fsspec has no protocol `no`" in refusal.stderr
    assert "hush" not in result.output + refusal.output


@pytest.mark.parametrize("url", ["s3://a:hu/s@h@b", "s3://a:hu?sh@b", "s3://b?who=a@b&key=hush"])
def test_no_spelling_of_a_password_survives(url):
    assert without_credentials(url) in ("s3://b", "s3://...")


def test_wrong_usage(shared, monkeypatch):
    assert "the cache, which is off" in shared.failure("--remote-cache=x", "--no-cache", status=2)
    assert "Pass seconds above 0" in shared.failure("--remote-timeout=0", status=2)
    assert "neither a URL nor a path" in shared.failure("--remote-cache=s3:/a:hush@b", status=2)
    said = shared.run("build", "--shard=1/1", "--remote-cache=r", "--remote-read-only").stderr
    assert "no other machine gets this shard's work" in said
    monkeypatch.setitem(sys.modules, "fsspec", None)
    assert 'pip install "aotc[s3]"' in shared.failure("--remote-cache=s3://b", status=2)


def test_uploads_arrive_though_the_build_then_fails_a_limit(shared, remote, monkeypatch):
    write = Bucket.write
    monkeypatch.setattr(Bucket, "write", lambda *arguments: (time.sleep(1), write(*arguments)))
    shared.kernel(SOURCE, "limits = { registers = 2 }", targets=["sm_80", "sm_90"])
    assert "registers" in shared.failure()
    assert len(entries(remote)) == 2
