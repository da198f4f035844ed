"""Linking on the user's machine: an application's device code, into a `relocatable` kernel."""

from __future__ import annotations

import os

from .. import driver, fatbins, targets
from ..backends import Code
from ..backends.image import Image
from ..driver import ContextManager, contexts, devices, link
from ..driver.link import KINDS, LinkState
from ..errors import LinkError, NoImageError
from ..spec import ImageSpec
from .kernel import Kernel
from .module import Module
from .variant import Variant

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Literal, TypeVar

    Kind = Literal["cubin", "ptx", "fatbin", "object", "library"]
    Linkable = TypeVar("Linkable", bound="Kernel | Variant | Module")

_FALLBACKS = ("ptx", "binary")
_SUFFIXES = {"": 0, "a": 0x10000, "f": 0x20000}  # what each adds to a CUjit_target
_HOPPER = 90  # the first architecture with an `a` target
_MAGIC = {b"!<arch>\n": "library", b"\x50\xed\x55\xba": "fatbin", b"\x64\x86": "object"}
_RELOCATABLE, _CUDA = b"\x01\x00", b"\xbe\x00"  # ET_REL and EM_CUDA, in an ELF header


class Linker:
    """Collects device code, and links it into kernels that were built with `relocatable = true`.

        with runtime.Linker() as linker:
            linker.add_file("op.ptx")
            apply = linker.complete(mykernels.apply)

    The options are the driver's JIT options. Those for code generation affect only PTX inputs. The
    link is for `device`, by default the current GPU, unless `target` names an architecture, such as
    "sm_90a". `fallback` is what to take from a fatbin, object or library with no exact match: "ptx"
    or "binary". Raises TypeError or ValueError for a bad option.
    """

    def __init__(
        self,
        *,
        max_registers: int | None = None,
        threads_per_block: int | None = None,
        opt_level: int | None = None,
        target: str | None = None,
        fallback: Literal["ptx", "binary"] | None = None,
        debug: bool = False,
        lineinfo: bool = False,
        verbose: bool = False,
        device: object = None,
    ) -> None:
        if target is not None and threads_per_block is not None:
            raise ValueError("threads_per_block: the driver cannot combine it with `target`")
        if fallback is not None and fallback not in _FALLBACKS:
            raise ValueError(f'fallback: expected "ptx" or "binary", not {fallback!r}')
        options = {
            link.MAX_REGISTERS: _in_range("max_registers", max_registers, 16, 255),
            link.THREADS_PER_BLOCK: _in_range("threads_per_block", threads_per_block, 1, 1024),
            link.OPTIMIZATION_LEVEL: _in_range("opt_level", opt_level, 0, 4),
            link.TARGET: None if target is None else _target_number(target),
            link.DEBUG_INFO: 1 if debug else None,
            link.LINE_INFO: 1 if lineinfo else None,
            link.VERBOSE: 1 if verbose else None,
        }
        self._options = {option: value for option, value in options.items() if value is not None}
        self._prefers_ptx = fallback == "ptx"
        self._inputs: list[tuple[str, str, bytes]] = []
        self._is_open = True
        self.log = ""  # the driver's info logs of all completed links
        self._context = contexts.on_gpu(devices.ordinal_of(device))
        with self._context.entered():
            self._state: LinkState | None = LinkState(self._options)
        self._target = target or f"sm_{self._context.device.capability}"
        self._is_target_given = target is not None

    def add_file(self, path: str | os.PathLike[str], kind: Kind | None = None) -> None:
        """Add a cubin, PTX, fatbin, object or library file. `kind` is detected if omitted.

        Raises ValueError if the file is not of that kind or is a linked program, and LinkError if
        it has no relocatable code for the link's architecture or the driver rejects it.
        """
        with open(path, "rb") as file:
            self.add_data(file.read(), kind, os.fspath(path))

    def add_data(
        self,
        data: bytes | bytearray | memoryview | str,
        kind: Kind | None = None,
        name: str = "data",
    ) -> None:
        """Like `add_file`, for code in memory. A str is PTX. `name` labels it in the logs."""
        data = data.encode() if isinstance(data, str) else bytes(memoryview(data))
        self._add(_checked_kind(name, data, kind), name, data)

    def complete(self, kernel: Linkable) -> Linkable:
        """Link the added code into a kernel, variant or module, and return the linked copy.

        The copy outlives the linker. Call this once for each kernel that needs the added code.
        Raises LinkError if the link fails, NoImageError if no target of the kernel fits, and
        ValueError if it was not built relocatable.
        """
        linked: Any
        images: dict[Image, Image] = {}
        if isinstance(kernel, Variant):
            (linked,) = self._linked(kernel.kernel, [kernel], images).variants
        elif isinstance(kernel, Kernel):
            linked = self._linked(kernel, kernel.variants, images)
        elif isinstance(kernel, Module):
            linked = type(kernel)(kernel._package, kernel._name, kernel._files)
            for name, member in zip(kernel._files, kernel, strict=True):
                setattr(linked, name, self._linked(member, member.variants, images))
        else:
            raise TypeError(f"expected a kernel, variant or module of this package, not {kernel!r}")
        return linked  # type: ignore[no-any-return]

    def close(self) -> None:
        if self._is_open:
            with self._entered():
                self._is_open = False
                self._discard_state()

    def __enter__(self) -> Linker:  # noqa: PYI034 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _entered(self) -> ContextManager:
        if not self._is_open:
            raise ValueError("the linker is closed")
        return self._context.entered()

    def _add(self, kind: str, name: str, data: bytes) -> None:
        with self._entered():
            if kind not in ("cubin", "ptx"):
                self._check_fit(name, data)
                data = self._with_fallback(data)
            try:
                self._add_to_state(kind, name, data)
            except LinkError as error:
                if not self._can_specialise():
                    raise
                # The input may hold only code for a target such as sm_90a. Only the driver can
                # tell, so retry with that target.
                plain = self._target, self._options
                self._specialise("a")
                try:
                    self._add_to_state(kind, name, data)
                except LinkError:
                    self._target, self._options = plain
                    raise error from None
        self._inputs.append((kind, name, data))

    def _check_fit(self, name: str, data: bytes) -> None:
        """The driver passes over code that does not fit, and a weak default would then run."""
        for fatbin in fatbins.fatbins_in(data):
            held = sorted({entry.target for entry in fatbin} - {""})
            if fatbin and not targets.best_target(held, targets.capability_of(self._target)):
                raise LinkError(
                    f"{name} has code only for {', '.join(held) or 'LTO'}, and the link is for "
                    f"{self._target}. Compile it with -rdc=true -arch={self._target}."
                )

    def _with_fallback(self, data: bytes) -> bytes:
        """The driver's linker prefers a cubin that fits, and refuses CU_JIT_FALLBACK_STRATEGY."""
        if not self._prefers_ptx:
            return data
        changed, capability = bytearray(data), targets.capability_of(self._target)
        for fatbin in fatbins.fatbins_in(data):
            fitting = [e for e in fatbin if e.target and targets.runs_on(e.target, capability)]
            cubins = [entry for entry in fitting if not targets.is_ptx(entry.target)]
            is_exact = any(targets.capability_of(entry.target) == capability for entry in cubins)
            if len(cubins) < len(fitting) and not is_exact:
                for entry in cubins:
                    entry.hide(changed)
        return bytes(changed)

    def _add_to_state(self, kind: str, name: str, data: bytes) -> None:
        try:
            self._pending().add(kind, name, data)
        except BaseException:
            self._discard_state()
            raise

    def _can_specialise(self) -> bool:
        """Whether the link can still switch from a target such as `sm_90` to `sm_90a`."""
        is_free = not self._is_target_given and link.THREADS_PER_BLOCK not in self._options
        return is_free and self._target[-1] != "a" and self._context.device.capability >= _HOPPER

    def _specialise(self, suffix: str) -> None:
        self._discard_state()
        self._target = f"sm_{self._context.device.capability}{suffix}"
        self._options = self._options | {link.TARGET: _target_number(self._target)}

    def _pending(self) -> LinkState:
        """The current link state.

        A link or a failure uses one up, so the next replays the inputs.
        """
        if self._state is None:
            self._state = LinkState(self._options)
            for known in self._inputs:
                self._state.add(*known)
        return self._state

    def _discard_state(self) -> None:
        state, self._state = self._state, None
        if state is not None:
            state.destroy()

    def _linked(
        self, kernel: Kernel, variants: Sequence[Variant], images: dict[Image, Image]
    ) -> Kernel:
        """A linked copy of the kernel with only these variants. `images` caches the links."""
        for variant in variants:
            if variant._image not in images:
                images[variant._image] = self._link(variant._image.code, variant.name)
        rows = [row for row in kernel._selection.built if kernel._variant_of(row) in variants]
        return type(kernel)(kernel._package, kernel._spec, rows, images)

    def _choose_target(self, built: Sequence[str], owner: str) -> str:
        """Pick which of the `built` targets to link, and adopt its `a` or `f` suffix if allowed."""
        capability = targets.capability_of(self._target)
        best = targets.best_target(built, capability)
        if best is None:
            raise NoImageError(
                f"{owner} cannot be linked for {self._target}: it was built for "
                f'{", ".join(built)}. Add "{self._target}" to `targets` and rebuild.'
            )
        if best[-1] in "af" and self._can_specialise():
            self._specialise(best[-1])
        usable = [target for target in built if target[-1] != "a" or self._target[-1] == "a"]
        best = targets.best_target(usable, capability)
        if best is None:
            raise ValueError(
                f"{owner} has code for sm_{capability}a, and none for {self._target}. Pass "
                f'target="sm_{capability}a", or leave `target` and `threads_per_block` out.'
            )
        return best

    def _link(self, code: Code, owner: str) -> Image:
        inputs = code.spec.link_inputs
        if not inputs:
            raise ValueError(f"{owner} is linked already. Build it with relocatable = true.")
        with self._entered():
            best = self._choose_target(inputs[0].targets.split(), owner)
            try:
                state = self._pending()
                for file in inputs:
                    if best in file.targets.split():
                        data = self._with_fallback(code.package.read_verified(file))
                        state.add(file.kind, file.path, data)
                cubin = state.complete(owner)
                self.log = f"{self.log}\n{state.info_log}".strip()
            except LinkError as error:
                error.args = (f"{error}{_driver_too_old(code, owner)}",)
                raise
            finally:
                self._discard_state()
        spec = ImageSpec(path="", size=len(cubin), sha256="", targets=self._target)
        return Image(Code(code.package, spec, linked=cubin))


def _driver_too_old(code: Code, owner: str) -> str:
    """A hint for a link error, if the driver is older than the package's toolkit.

    A cubin runs on any driver of its major version, but a driver cannot link newer code.
    """
    needed, found = code.package.toolkit, driver.version()
    if found >= needed:
        return ""
    versions = "a driver for CUDA {}.{}, and this one supports {}.{}".format(*needed, *found)
    return (
        f"\nLinking {owner} needs {versions}. Upgrade the driver; or build the package with a CUDA "
        "no newer than the driver's; or link at build time, with `link`."
    )


def _in_range(name: str, value: int | None, low: int, high: int) -> int | None:
    if value is not None and type(value) is not int:
        raise TypeError(f"{name}: expected an int, not {value!r}")
    if value is not None and not low <= value <= high:
        raise ValueError(f"{name}: expected {low} to {high}, not {value}")
    return value


def _target_number(target: str) -> int:
    digits = str(target).removeprefix("sm_").rstrip("af")
    suffix = str(target).removeprefix(f"sm_{digits}")
    if not digits.isdecimal() or suffix not in _SUFFIXES:
        raise ValueError(f'target: expected a name like "sm_90" or "sm_90a", not {target!r}')
    return int(digits) + _SUFFIXES[suffix]


def _checked_kind(name: str, data: bytes, kind: str | None) -> str:
    if kind is not None and kind not in KINDS:
        raise ValueError(f"kind: expected one of {', '.join(KINDS)}, not {kind!r}")
    found = next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), None)
    if data.startswith(b"\x7fELF"):
        found = "cubin" if data[18:20] == _CUDA else "object"
        if data[16:18] != _RELOCATABLE:  # a linker may silently ignore such an input
            raise ValueError(f"{name} is not relocatable. Compile it with nvcc -dc or -rdc=true.")
    elif found is None and b".version" in data:
        found = "ptx"
    if kind is None and found is None:
        raise ValueError(f"{name} is none of {', '.join(KINDS)}. A source must be compiled first.")
    if kind is not None and found not in (None, kind):
        raise ValueError(f"kind: {name} holds {found}, not {kind}")
    return kind or str(found)
