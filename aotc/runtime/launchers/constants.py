"""`variant.constants`: C++ constant expressions, whose values may differ by target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..launch import placement
from ..targets import selects

if TYPE_CHECKING:
    from ..launch.launchable import Launchable


class Constants(Mapping[str, Any]):
    """Constants by name. One that differs by target gives its value for the default device."""

    def __init__(self, variant: Launchable) -> None:
        self._variant = variant
        self._first = next(iter(variant._constants.values()), {})

    def on(self, where: object) -> dict[str, Any]:
        """Return a dict of the values for a target, such as "sm_90", or for a device.

        Raises ValueError for a target that was not built, and NoImageError for a device that cannot
        run the variant.
        """
        variant = self._variant
        tables = {t: table for names, table in variant._constants.items() for t in names.split()}
        for target in sorted(tables):  # `sm_90` comes before `sm_90a`, which it selects too
            if selects(str(where), target):
                return dict(tables[target])
        if not tables:
            return {}
        built_for = variant._image.code.targets
        if str(where).startswith(("sm_", "compute_")):
            raise ValueError(f"{variant.name} was built for {', '.join(built_for)}, not {where}")
        device = placement.backend_at(placement.default_place(built_for, where)).device
        if device is None or placement.target_for(variant, device) is None:
            raise placement.nowhere_error(variant.name, built_for)
        return dict(placement.constants_on(variant, device))

    def __getitem__(self, name: str) -> Any:
        values = {
            repr(table[name]) for table in self._variant._constants.values()
        }  # -0.0 is not 0.0
        if len(values) < 2 or placement.is_dry_run_without_gpu():
            return self._first[name]
        return self.on(None)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._first)

    def __len__(self) -> int:
        return len(self._first)

    def __repr__(self) -> str:
        return f"<constants of {self._variant.name}: {dict(self._variant._constants)}>"
