"""All the files of a package, in memory."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path

from aotc import runtime
from aotc.codegen import templates
from aotc.codegen.kernel_module import kernel_module
from aotc.codegen.model import CheckedVariant, Pruning
from aotc.codegen.names import camel_case
from aotc.layout import BANNER, CONTENT_FOLDER, LIBRARY_SUFFIXES, content_name
from aotc.manifest.model import KernelTable
from aotc.manifest.targets import in_order
from aotc.runtime.platforms import library_suffix


def package_files(
    variants: Sequence[CheckedVariant],
    record: bytes,
    toolkit: tuple[int, int],
    pruning: Pruning,
) -> dict[str, bytes]:
    """The contents of each file, by its path within the package."""
    record_file = content_name("build", record, ".json")
    files = {
        "py.typed": b"",
        f"{CONTENT_FOLDER}/__init__.py": f"{BANNER}\n".encode(),
        record_file: record,
        **runtime_files(has_cpu_target=any(built.on_cpu for built in variants)),
    }
    by_kernel: dict[str, list[CheckedVariant]] = {}
    for built in variants:
        by_kernel.setdefault(built.variant.kernel.name, []).append(built)
        files |= {binary.file: binary.data for binary in built.files}

    def add(name: str, code: bytes) -> str:
        file = content_name(name, code, ".py")
        files[file] = code
        return file.removesuffix(".py").replace("/", ".")

    exports: dict[str, str] = {}  # by name, the Python module that holds each
    members: dict[str, dict[str, str]] = {}
    for name, of_kernel in by_kernel.items():
        table, _, member = name.partition(".")
        exports[table] = add(name, kernel_module(of_kernel[0].variant.kernel, of_kernel, pruning))
        if member:
            members.setdefault(table, {})[member] = exports[table].rpartition(".")[2]
    for name, kernels in members.items():
        first = by_kernel[f"{name}.{next(iter(kernels))}"][0]
        exports[name] = add(name, _module(name, first.variant.kernel, kernels))
    files["__init__.py"] = templates.render(
        "package.py.j2",
        doc="CUDA kernels that need only the driver.\n\n" + "\n".join(f"- {n}" for n in exports),
        exported=sorted([*exports, *pruning.pruned_whole, "runtime"]),
        record=record_file,
        toolkit=toolkit,
        targets=in_order(target for built in variants for target in built.entries),
        modules=exports,
        pruned=tuple(pruning.pruned_whole),
    )
    return files


def _module(name: str, table: KernelTable, kernels: dict[str, str]) -> bytes:
    doc = inspect.cleandoc(table.doc) or f"The kernels of {table.source}."
    return templates.render(
        "module.py.j2", name=name, class_name=f"{camel_case(name)}Module", doc=doc, kernels=kernels
    )


def runtime_files(*, has_cpu_target: bool) -> dict[str, bytes]:
    """The runtime's modules, and the fast path's extension for every platform that has one.

    The cpu runtime comes only with kernels that need it, and only for their platform.
    """
    folder = Path(runtime.__file__).parent
    unneeded = set(folder.glob("backends/cpu/runtime.*"))
    if has_cpu_target:
        unneeded.discard(folder / f"backends/cpu/runtime{library_suffix()}")
    banners = dict.fromkeys((".py", ".pyi"), f"{BANNER}\n".encode())
    banners |= dict.fromkeys(LIBRARY_SUFFIXES, b"")
    return {
        f"runtime/{path.relative_to(folder).as_posix()}": banners[path.suffix] + path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.suffix in banners and path not in unneeded
    }
