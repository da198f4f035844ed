"""The binaries in `link`. They are checked here, since nvJitLink passes over some in silence."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from aotc.binary.errors import FormatError
from aotc.binary.fatbin import read_images
from aotc.binary.objects import Part, capability_of_cubin, is_linked_elf, kind_of, read_symbols
from aotc.errors import BuildError, InputError
from aotc.manifest.files import SOURCE_SUFFIXES, decode, encode, read_bytes
from aotc.manifest.paths import locate
from aotc.runtime.compatibility import capability_of, runs_on
from aotc.wording import shown


def read_link_file(root: Path, name: str) -> tuple[bytes, Part]:
    """The file's contents, and what the linker is to get."""
    place = shown(locate(root, name))
    data = contents = read_bytes(locate(root, name), place)
    if name.lower().endswith(".ptx"):
        data = encode(decode(data, place))
    kind = kind_of(data)
    if kind is None:
        raise InputError(
            place,
            "is not a cubin, PTX, a fatbin, an object file, a static library or LTO-IR",
            f"If it is a source, give it one of these suffixes: {' '.join(SOURCE_SUFFIXES)}",
        )
    part = Part(name, kind, data)
    try:
        if not _is_relocatable(part):
            remedy = "Compile it with nvcc -dc, or -rdc=true; or list its source in `link`."
            raise BuildError(place, "holds no relocatable device code", remedy)
        if kind == "cubin":
            read_symbols(data)
    except FormatError as error:
        raise InputError(place, str(error), "Rebuild it.") from None
    return contents, part


def _is_relocatable(part: Part) -> bool:
    if part.kind == "fatbin":
        cubins = (image for image in read_images(part.data) if image.kind == "cubin")
        return not any(is_linked_elf(image.unpack()) for image in cubins)
    if part.kind in ("object", "library"):  # in __nv_relfatbin, which Windows cuts to 8 letters
        has_section = b"__nv_rel" in part.data
        return has_section and not is_linked_elf(part.data)
    return not is_linked_elf(part.data)


def for_architecture(parts: Sequence[Part], architecture: str) -> tuple[Part, ...]:
    """A cubin is for one architecture, so a list may have several of the same code."""
    wanted = capability_of(f"sm_{architecture}")
    cubins = {part: capability_of_cubin(part.data) for part in parts if part.kind == "cubin"}
    fitting = {part: built for part, built in cubins.items() if runs_on(f"sm_{built}", wanted)}
    newest = {_defined(part): fitting[part] for part in sorted(fitting, key=fitting.__getitem__)}
    return tuple(
        part
        for part in parts
        if part not in cubins or newest.get(_defined(part), cubins[part]) == cubins[part]
    )


def _defined(cubin: Part) -> frozenset[str]:
    return frozenset(read_symbols(cubin.data).defined)
