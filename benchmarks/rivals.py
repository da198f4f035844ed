"""What people do without aotc: a loop over NVRTC, or nvcc for each file.

The rivals get their sources ready-rendered, and make neither signatures nor a package.
"""

import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from aotc.manifest.load import load_manifest
from aotc.manifest.paths import locate
from aotc.manifest.render import Renderer
from aotc.manifest.variants import expand
from aotc.pipeline.execute.machine import usable_cores
from aotc.runtime.targets import architecture
from aotc.toolchain.nvidia.installation import OWN_HEADERS, find_toolkit
from aotc.toolchain.nvidia.nvrtc import Compilation, compile_program
from benchmarks.harness import aotc_build, seconds_to_run

JOBS = usable_cores()


class Workload:
    """A manifest's sources, each as a text and the entries to instantiate in it."""

    def __init__(self, folder):
        manifest = load_manifest(folder)
        renderer = Renderer(manifest)
        variants = [variant for kernel in manifest.kernels.values() for variant in expand(kernel)]
        rendered = list(map(renderer.render, variants))
        rendered.sort(key=lambda each: "cub/" not in each.text)  # the largest first, as a kindness
        self.each_variant = [(each.text, [each.entry]) for each in rendered]
        texts = dict.fromkeys(each.text for each in rendered)
        self.each_source = [(t, [e.entry for e in rendered if e.text == t]) for t in texts]
        self.targets = manifest.targets.names
        self.architectures = list(dict.fromkeys(map(architecture, self.targets)))
        folders = dict.fromkeys(name for each in rendered for name in each.options.include_dirs)
        self.includes = [f"-I{locate(manifest.root, name)}" for name in folders]

    def write(self, folder, sources):
        """A file for each source, which instantiates its entries."""
        folder.mkdir()
        for number, (text, entries) in enumerate(sources):
            uses = "".join(f"(void*){entry}, " for entry in entries)
            (folder / f"{number:03}.cu").write_text(f"{text}\nvoid* uses[] = {{{uses}}};\n")
        return sorted(folder.glob("*.cu"))

    def with_nvcc(self, files, *flags):
        gencodes = [f"-gencode=arch=compute_{architecture(t)},code={t}" for t in self.targets]
        command = ["nvcc", "-std=c++17", "--fatbin", *self.includes, *gencodes, *flags]

        def compile_one(file):
            subprocess.run([*command, file], cwd=file.parent, check=True, capture_output=True)

        start = time.perf_counter()
        with ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(compile_one, files))
        return time.perf_counter() - start

    def with_nvrtc(self, sources, *, stand_ins=False):
        """A program for each source and architecture. `stand_ins` adds aotc's own headers."""
        folders = [f"-I{folder}" for folder in find_toolkit().include_dirs]
        if stand_ins:
            flags = ["-default-device", "--device-int128", folders[0], *self.includes, *folders[1:]]
        else:
            flags = [*self.includes, *folders[len(OWN_HEADERS) :]]
        flags += ["-std=c++17", "--no-cache"]
        compilations = [
            Compilation("variant.cu", text, [*flags, f"-arch=sm_{name}"], entries, {})
            for text, entries in sources
            for name in self.architectures
        ]
        start = time.perf_counter()
        with ProcessPoolExecutor(JOBS) as pool:
            list(pool.map(compile_with_nvrtc, compilations))
        return time.perf_counter() - start


def compile_with_nvrtc(compilation):
    output = compile_program(compilation)
    assert output.cubin, output.log


def cold(project, **options):
    for name in ("build", "cache"):
        shutil.rmtree(project / name, ignore_errors=True)
    return seconds_to_run(aotc_build(project, JOBS), **options)


def has_nvcc():
    """Prints its version, or that it is missing."""
    if not shutil.which("nvcc"):
        print("There is no nvcc on PATH, so it is left out.")
        return False
    print(subprocess.check_output(["nvcc", "--version"], text=True).splitlines()[-2])
    return True
