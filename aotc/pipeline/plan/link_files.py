"""The binaries in `link`. They are checked here, since nvJitLink silently ignores some bad ones."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from aotc.binary.cubin import read_cubin
from aotc.binary.errors import FormatError
from aotc.binary.fatbin import read_images
from aotc.binary.objects import Part, is_linked_elf, kind_of, read_symbols
from aotc.errors import BuildError, InputError
from aotc.manifest.files import SOURCE_SUFFIXES, decode, encode, read_bytes
from aotc.manifest.paths import locate
from aotc.runtime.targets import best_target, capability_of
from aotc.wording import shown


def read_link_file(root: Path, name: str) -> tuple[bytes, Part]:
    """The file's raw contents, and the `Part` to give the linker."""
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
            read_cubin(data)
            read_symbols(data)
    except FormatError as error:
        raise InputError(place, str(error), "Rebuild it.") from None
    return contents, part


def _is_relocatable(part: Part) -> bool:
    if part.kind == "fatbin":
        cubins = (image for image in read_images(part.data) if image.kind == "cubin")
        return not any(is_linked_elf(image.unpack()) for image in cubins)
    if part.kind in ("object", "library"):  # the section __nv_relfatbin; Windows keeps 8 letters
        has_section = b"__nv_rel" in part.data
        return has_section and not is_linked_elf(part.data)
    return not is_linked_elf(part.data)


def for_architecture(parts: Sequence[Part], architecture: str) -> tuple[Part, ...]:
    """The parts to link. Of cubins that define the same symbols, keep the architecture's best."""
    capability = capability_of(f"sm_{architecture}")
    targets = {part: read_cubin(part.data).target for part in parts if part.kind == "cubin"}
    alike: dict[frozenset[str], list[str]] = {}
    for part, target in targets.items():
        if not target.endswith("a") or architecture.endswith("a"):
            alike.setdefault(_defined(part), []).append(target)

    def is_outdone(part: Part) -> bool:
        """If no cubin fits they all stay, so that the linker reports the error."""
        return best_target(alike.get(_defined(part), ()), capability) not in (None, targets[part])

    return tuple(part for part in parts if part not in targets or not is_outdone(part))


def _defined(cubin: Part) -> frozenset[str]:
    return frozenset(read_symbols(cubin.data).defined)
