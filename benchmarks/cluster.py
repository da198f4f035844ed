"""What a cluster costs for each job, and from that an estimate for 10,000 variants."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import aotc_build, print_setting, print_table, seconds_to_run, take_turns
from benchmarks.scaling import KINDS, MANIFEST, processor_seconds
from tests.cluster import Cluster

FEW, MANY, TARGETS = 20, 220, 2
VARIANTS, ARCHITECTURES, WORKERS = 10_000, 3, 100


def build(count, cluster=None):
    """A cold build's seconds, and the processor seconds of the build and of the scheduler."""
    source, entry, text = KINDS["sources"]
    with tempfile.TemporaryDirectory() as name:
        project, values = Path(name), list(range(1, count + 1))
        (project / source).write_text(text)
        (project / "kernels.toml").write_text(
            MANIFEST.format(source=source, entry=entry, values=values)
        )

        def used():
            return processor_seconds(), sum(cluster.scheduler.cpu_times()[:2]) if cluster else 0

        before, options = used(), ["--scheduler", cluster.address] if cluster else []
        seconds = seconds_to_run([*aotc_build(project, 1), *options])
        return seconds, *(after - start for after, start in zip(used(), before, strict=True))


def per_job(cluster=None):
    """The slope between two sizes, which leaves out starting up."""
    pairs = zip(build(MANY, cluster), build(FEW, cluster), strict=True)
    return [(many - few) / ((MANY - FEW) * TARGETS) for many, few in pairs]


def mean_job_of_the_workload():
    with tempfile.TemporaryDirectory() as name:
        project = Path(shutil.copytree(Path(__file__).parent / "workload", f"{name}/workload"))
        log = subprocess.run(aotc_build(project, 1), check=True, capture_output=True, text=True)
    times = [float(time) for time in re.findall(r"^\[.*: ([\d.]+)s$", log.stderr, re.M)]
    return sum(times) / len(times)


def main():
    print_setting()
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name)) as cluster:
        cluster.add_worker()
        build(1, cluster)  # starts the worker's compiler
        rivals = {"local": per_job, "cluster": lambda: per_job(cluster)}
        medians = take_turns(
            rivals, 3, lambda rows: [sorted(c)[1] for c in zip(*rows, strict=True)]
        )
    local, (remote, coordinator, scheduler) = medians["local"][0], medians["cluster"]
    seconds = {
        "on one local compiler": local,
        "on one Dask worker": remote,
        "  processor time of aotc build": coordinator,
        "  processor time of the scheduler": scheduler,
    }
    print_table("A small job", seconds, "ms")

    jobs, job = VARIANTS * ARCHITECTURES, mean_job_of_the_workload()
    stages = [(job + max(0, remote - local)) / WORKERS, coordinator, scheduler]
    print(f"An estimate for {jobs:,} jobs of {job:.2f} s, the workload's mean")
    print(f"  on one core: {jobs * job / 60:.0f} minutes")
    least, most = (jobs * total(stages) / 60 for total in (max, sum))
    print(
        f"  on {WORKERS} workers: {least:.1f} minutes if all stages overlap, {most:.1f} if none do"
    )


if __name__ == "__main__":
    main()
