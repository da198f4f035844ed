"""From a unit's compiled jobs to its fatbin and its variants."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath

from aotc.codegen.model import BuiltVariant, Fatbin
from aotc.manifest.files import encode
from aotc.pipeline.plan import PlannedUnit
from aotc.runtime.compatibility import architecture, is_ptx
from aotc.toolchain.job import Compiled
from aotc.toolchain.nvfatbin import pack


def assemble(
    planned: PlannedUnit, results: Mapping[str, Compiled], compress: str
) -> list[BuiltVariant]:
    """`results` is by architecture."""
    by_target = {target: results[architecture(target)] for target in planned.targets}
    interface = by_target[planned.targets[0]].interface
    assert interface is not None
    images = {t: encode(r.ptx) if is_ptx(t) else r.cubin for t, r in by_target.items()}
    fatbin = Fatbin(
        stem=planned.variants[0][0].kernel.name,
        data=pack(images, compress, PurePosixPath(planned.unit.source).name),
        targets=planned.targets,
        variables=interface.variables,
    )
    return [
        BuiltVariant(
            variant=variant,
            entry=planned.unit.entries[index],
            options=planned.unit.options,
            fatbin=fatbin,
            arguments=interface.signatures[index],
            by_target={target: result.entries[index] for target, result in by_target.items()},
        )
        for index, served in enumerate(planned.variants)
        for variant in served
    ]
