"""A build that is split across machines, which meet in a shared cache."""

import pytest

from tests.project import KERNEL


def test_shards_compile_each_job_once_and_leave_the_last_build_none(project):
    project.write("helper.cu", "__device__ int helper() { return 1; }")
    settings = 'params = { N = [1, 2] }\ndefines = { N = "{{ N }}" }\nlink = ["helper.cu"]'
    project.kernel(KERNEL, settings, targets=["sm_80", "sm_90"])
    total = project.build("--cache-dir", "warm", "-o", "alone")["compiled"]
    remote = "--remote-cache", "remote"

    # The first has its jobs already, and must still hand them on.
    shards = [
        project.build(*remote, "--cache-dir", cache, "--shard", f"{number}/3")
        for number, cache in enumerate(["warm", "second", "third"], 1)
    ]
    assert total == 8
    assert [(shard["compiled"], shard["cached"]) for shard in shards] == [(0, 2), (3, 0), (3, 0)]
    assert not project.package.exists()
    assert project.build(*remote).items() >= {"compiled": 0, "downloaded": total}.items()
    assert project.files() == project.files(project.root / "alone/pkg")


def test_a_shard_may_be_empty_and_may_fail(project):
    project.kernel("wrong")
    assert "Shard 2/2: 0 jobs compiled" in project.run("build", "--shard", "2/2").stderr
    assert "k.cu:1: error" in project.failure("--shard", "1/2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(([text], "with I from 1 to N") for text in ("0/2", "3/2", "1", "1/0", "a/b", "")),
        (["1/2", "--check"], "makes no package to check"),
        (["1/2", "--no-cache"], "the cache, which is off"),
    ],
)
def test_wrong_usage(project, arguments, message):
    assert message in project.kernel().failure("--shard", *arguments, status=2)
