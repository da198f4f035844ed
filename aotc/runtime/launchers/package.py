"""The generated package that this copy of the runtime belongs to."""

from __future__ import annotations

import sys

from ..errors import CANNOT_RUN_HERE
from ..files import PackageFiles, missing_module_error
from .pruned import Pruned

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


class Package(PackageFiles):
    """Imports each kernel's Python module when the kernel is first asked for."""

    def __init__(
        self,
        name: str,
        *,
        record: str,
        toolkit: tuple[int, int],
        targets: str,
        kernels: dict[str, str],
        pruned: tuple[str, ...] = (),
    ) -> None:
        super().__init__(name, record, toolkit)
        self.targets = tuple(targets.split())  # the union of all its kernels' targets
        self.kernel_modules = kernels
        self.pruned = pruned

    def kernel(self, name: str) -> Any:
        if name in self.pruned:
            return Pruned(name)
        if name not in self.kernel_modules:
            raise AttributeError(
                f"{self.name} has no kernel {name!r}; it has {', '.join(self.kernel_modules)}"
            )
        kernel = self.load(self.kernel_modules[name])
        setattr(self._module, name, kernel)
        return kernel

    def load(self, module: str) -> Any:
        module = f"{self.name}.{module}"
        try:
            __import__(module)
        except ModuleNotFoundError as error:
            raise missing_module_error(error) from None
        return sys.modules[module].kernel

    def by_name(self, name: str, is_linked: bool) -> tuple[Any, ...]:
        """A `__reduce__` value that pickles a kernel or a module by name, like a function."""
        import pkgutil

        if is_linked:
            raise TypeError(
                f"{name} was linked at run time, and so cannot be pickled. "
                "Link it in the other process"
            )
        return pkgutil.resolve_name, (f"{self.name}:{name}",)

    def names(self) -> list[str]:
        return sorted({*vars(self._module), *self.kernel_modules, *self.pruned})


def own_package() -> Package | None:
    """The package that holds this copy of the runtime, or None for aotc's own copy."""
    return getattr(sys.modules[__name__.rsplit(".", 3)[0]], "_package", None)


def preload_those_that_fit(items: Sequence[Any], device: object) -> None:
    """Preload each item. It is an error only if none can run on the device."""
    from ..launch.placement import may_fit

    # The driver decides only if our own rules leave nothing, since compute-sanitizer reports each
    # load that it refuses.
    fitting = [item for item in items if may_fit(getattr(item, "variants", [item]), device)]
    items, unfit = fitting or items, []
    for item in items:
        try:
            item.preload(device=device)
        except CANNOT_RUN_HERE as error:
            unfit.append(error)
    if len(unfit) == len(items):
        raise unfit[0]
