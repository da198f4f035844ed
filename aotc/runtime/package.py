"""The generated package that this copy of the runtime belongs to."""

from __future__ import annotations

import os
import sys

from .errors import CANNOT_RUN_HERE, PackageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .kernel import Kernel
    from .module import Module

REBUILT = (
    "If the package was rebuilt while this program ran, restart the program; "
    "otherwise rebuild or reinstall it."
)


class Package:
    """Finds a package's files, and imports each kernel's module when it is first asked for."""

    def __init__(
        self,
        name: str,
        *,
        record: str,
        toolkit: tuple[int, int],
        ptx: str,
        targets: str,
        kernels: dict[str, str],
        pruned: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.toolkit = toolkit
        self.ptx = ptx
        self.targets = tuple(targets.split())  # of all its kernels together
        self.kernel_modules = kernels
        self.pruned = pruned
        self._module: Any = sys.modules[name]
        self._record_file = record
        self._metadata: dict[str, dict[str, Any]] | None = None

    def kernel(self, name: str) -> Any:
        if name in self.pruned:
            from .pruned import Pruned

            return Pruned(name)
        if name not in self.kernel_modules:
            raise AttributeError(
                f"{self.name} has no kernel {name!r}; it has {', '.join(self.kernel_modules)}"
            )
        kernel: Kernel | Module = self.load(self.kernel_modules[name])
        setattr(self._module, name, kernel)
        return kernel

    def load(self, module: str) -> Any:
        module = f"{self.name}.{module}"
        try:
            __import__(module)
        except ModuleNotFoundError as error:
            raise PackageError(f"the module {error.name} is missing. {REBUILT}") from None
        return sys.modules[module].kernel

    def names(self) -> list[str]:
        return sorted({*vars(self._module), *self.kernel_modules, *self.pruned})

    def path(self, file: str) -> str:
        return os.path.join(os.path.dirname(self._module.__file__), *file.split("/"))

    def read(self, file: str) -> bytes:
        try:
            # The module's loader also reads from inside a zip file.
            return bytes(self._module.__spec__.loader.get_data(self.path(file)))
        except OSError as error:
            reason = error.strerror or "it is missing"
            raise PackageError(f"cannot read {self.path(file)}: {reason}. {REBUILT}") from None

    def read_verified(self, file: str, size: int, sha256: str) -> bytes:
        import hashlib

        data, path = self.read(file), self.path(file)
        if len(data) != size:
            raise PackageError(f"{path} has {len(data)} bytes, not {size}. {REBUILT}")
        if hashlib.sha256(data).hexdigest() != sha256:
            raise PackageError(f"{path} is damaged: its SHA-256 hash is wrong. {REBUILT}")
        return data

    def metadata(self, variant_name: str) -> dict[str, Any]:
        if self._metadata is None:
            import json

            try:
                record = json.loads(self.read(self._record_file))
            except ValueError:
                raise PackageError(
                    f"{self.path(self._record_file)} is damaged. {REBUILT}"
                ) from None
            built_by = {key: record[key] for key in ("aotc", "compiler")}
            self._metadata = {row["name"]: {**built_by, **row} for row in record["variants"]}
        return self._metadata[variant_name]


def own_package() -> Package | None:
    """None for aotc's own copy of the runtime."""
    return getattr(sys.modules[__name__.rsplit(".", 2)[0]], "_package", None)


def preload_those_that_fit(items: Sequence[Any], device: object) -> None:
    """It is an error only if none does."""
    unfit = []
    for item in items:
        try:
            item.preload(device=device)
        except CANNOT_RUN_HERE as error:
            unfit.append(error)
    if len(unfit) == len(items):
        raise unfit[0]
