"""All that is known of a job before it runs: the source of its cache key and of miss reasons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from aotc.cache.identity import toolchain_identity
from aotc.cache.store import key_of
from aotc.manifest.files import TEMPLATE_SUFFIXES, encode
from aotc.toolchain.deps.inputs import digest
from aotc.toolchain.flags import flags_for
from aotc.toolchain.job import Job
from aotc.toolchain.nvidia.installation import find_toolkit
from aotc.toolchain.platforms import DATA_MODEL


@dataclass(frozen=True)
class Recipe:
    aotc: str
    compiler: str
    source: str
    text: str
    flags: list[str]
    entries: str
    architecture: str
    constants: str = ""
    setups: str = ""
    declarations: str = ""

    @classmethod
    def of(cls, job: Job) -> Recipe:
        unit = job.unit
        settings = {
            "verbose": unit.options.verbose,
            "nvcc": unit.options.compiler == "nvcc",
            "std_headers = false": not unit.options.std_headers,
            "every kernel": unit.is_module,
            "LTO-IR": job.wants_ir,
            "the library of setups": job.wants_setups,
        }
        if job.host:
            settings[f"as {job.host.emulated}"] = True
            settings |= {f"linking {linked.source}": True for linked in job.host.linked}
        compilers = find_toolkit().identity, DATA_MODEL, job.host.compiler if job.host else ""
        return cls(
            aotc=toolchain_identity(),
            compiler=" ".join(compilers),
            source=unit.source,
            text=digest(encode("\0".join(unit.text for unit in job.units))),
            flags=flags_for(unit.options) + [name for name, is_on in settings.items() if is_on],
            entries=key_of(unit.entries),
            architecture=job.architecture,
            constants=key_of(unit.constants) if unit.constants else "",
            setups=key_of(unit.setups) if unit.setups else "",
            declarations=key_of(repr(unit.declarations)) if unit.declarations else "",
        )

    @property
    def key(self) -> str:
        return key_of("job", vars(self))

    def changes_since(self, old: Recipe) -> Iterator[str]:
        if self.text != old.text:
            # A template's text also depends on its params and on the templates it includes.
            is_template = self.source.endswith(TEMPLATE_SUFFIXES)
            yield f"{self.source} {'renders differently' if is_template else 'changed'}"
        if self.flags != old.flags:
            changes = [f"now {flag}" for flag in self.flags if flag not in old.flags]
            changes += [f"no longer {flag}" for flag in old.flags if flag not in self.flags]
            yield f"the options changed: {', '.join(changes) or 'their order'}"
        if self.entries != old.entries:
            yield "the variants that share this compile changed"
        elif self.constants != old.constants:
            yield "`constants` changed"
        elif self.setups != old.setups:
            yield "`setup` changed"
        elif self.declarations != old.declarations:
            yield "its signature or its params changed"
        if self.compiler != old.compiler:
            yield "the compiler changed"
        if self.aotc != old.aotc:
            yield "aotc changed"
