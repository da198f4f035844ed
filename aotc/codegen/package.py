"""All the files of a package, in memory."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources

from aotc.codegen import templates
from aotc.codegen.kernel_module import kernel_module
from aotc.codegen.model import BuiltVariant
from aotc.layout import BANNER, CONTENT_FOLDER, content_name


def package_files(
    variants: Sequence[BuiltVariant], record: bytes, toolkit: tuple[int, int], ptx: str
) -> dict[str, bytes]:
    """By path within the package. `ptx` is the version of the PTX that the toolkit writes."""
    record_file = content_name("build", record, ".json")
    files = {
        "py.typed": b"",
        f"{CONTENT_FOLDER}/__init__.py": f"{BANNER}\n".encode(),
        record_file: record,
        **runtime_files(),
    }
    by_kernel: dict[str, list[BuiltVariant]] = {}
    for built in variants:
        by_kernel.setdefault(built.variant.kernel.name, []).append(built)
        files[built.fatbin.file] = built.fatbin.data
    modules = {}
    for name, own in by_kernel.items():
        code = kernel_module(own[0].variant.kernel, own)
        file = content_name(name, code, ".py")
        files[file] = code
        modules[name] = file.removesuffix(".py").replace("/", ".")
    files["__init__.py"] = templates.render(
        "package.py.j2",
        doc="CUDA kernels that need only the driver.\n\n" + "\n".join(f"- {n}" for n in modules),
        exported=sorted([*modules, "runtime"]),
        record=record_file,
        toolkit=toolkit,
        ptx=ptx,
        modules=modules,
    )
    return files


def runtime_files() -> dict[str, bytes]:
    sources = sorted(resources.files("aotc.runtime").iterdir(), key=lambda source: source.name)
    return {
        f"runtime/{source.name}": f"{BANNER}\n".encode() + source.read_bytes()
        for source in sources
        if source.name.endswith((".py", ".pyi"))
    }
