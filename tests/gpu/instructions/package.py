"""Makes the package `isa` of all the tables' forms, and launches them."""

import functools
import itertools
import shutil
from pathlib import Path
from typing import NamedTuple

from . import conversions, copies, floats, integers, matrices, memory, video, warpgroups, warps

TABLES = {
    f"{module.__name__.rpartition('.')[2]}.{table.__name__}": list(table())
    for module in (
        integers,
        video,
        floats,
        conversions,
        memory,
        warps,
        matrices,
        warpgroups,
        copies,
    )
    for table in module.TABLES
}
# Compilers slow down on a function with more.
FORMS_IN_A_KERNEL = 100


def architecture_of(form):
    """The oldest that has its instructions. With the suffix `a`, no later one has."""
    return f"{form.since}{getattr(form, 'suffix', '')}"


class Kernel(NamedTuple):
    name: str
    architecture: str
    harness: str
    forms: list


def _kernels():
    def sort(form):
        return architecture_of(form), form.harness

    every = sorted(itertools.chain(*TABLES.values()), key=sort)
    for (architecture, harness), group in itertools.groupby(every, sort):
        own = list(group)
        for start in range(0, len(own), FORMS_IN_A_KERNEL):
            name = f"{harness.lower()}_{start}"
            yield Kernel(name, architecture, harness, own[start : start + FORMS_IN_A_KERNEL])


KERNELS = list(_kernels())
_PLACES = {id(form): (k, number) for k in KERNELS for number, form in enumerate(k.forms)}


def write_sources(folder):
    """A manifest with a module for each generation. The cpu target passes for that generation."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("harness.cuh"), folder)
    manifest = ["[package]", 'name = "isa"']
    for since, kernels in itertools.groupby(KERNELS, lambda kernel: kernel.architecture):
        lines = ['#include "harness.cuh"']
        for kernel in kernels:
            lines.append(f"{kernel.harness}({kernel.name},")
            lines += [f'  FORM({at}, "{form.ptx}")' for at, form in enumerate(kernel.forms)]
            lines.append(")")
        (folder / f"since_{since}.cu").write_text("\n".join(lines) + "\n")
        manifest += [f"[modules.since_{since}]", f'source = "since_{since}.cu"', "block = 32"]
        manifest.append(f'targets = ["compute_{since}", "cpu"]')
    (folder / "kernels.toml").write_text("\n".join(manifest) + "\n")
    return folder


def output_of(isa, form):
    kernel, number = _PLACES[id(form)]
    module = getattr(isa, f"since_{kernel.architecture}")
    launch = functools.partial(getattr(module, kernel.name), number)
    if kernel.harness == "CLUSTER":
        return form.run(isa.runtime, launch)
    given, output = map(isa.runtime.to_device, form.arrays())
    launch(given, output, grid=given.shape[0], block=128 if kernel.harness == "WARPGROUP" else 32)
    return output.to_numpy()
