"""Running the host compiler, to make one shared library of a unit and the sources that it links."""

from __future__ import annotations

import functools
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from aotc.binary.mangling import demangle
from aotc.manifest.files import encode
from aotc.runtime.config import MAX_SHARED_ON_CPU
from aotc.toolchain import neighbours, preludes
from aotc.toolchain.cpu.compiler import MISSING, find_host_compiler
from aotc.toolchain.cpu.obstacles import REMEDY, refusal
from aotc.toolchain.cpu.preprocessed import INDICES, INLINE_PTX, Preprocessed
from aotc.toolchain.cpu.source import TABLE, Source, host_text
from aotc.toolchain.flags import flags_for, include_dirs_of, split_defines
from aotc.toolchain.inputs import SYSTEM, toolkit_name
from aotc.toolchain.installation import OWN_HEADERS, find_toolkit
from aotc.toolchain.job import Output, Refusal, Unit
from aotc.toolchain.log import NAME_MAP, Diagnostic, read_diagnostics
from aotc.toolchain.mirror import with_changed_headers
from aotc.toolchain.mounts import CAN_MOUNT, Mounts

Listings = dict[str, list[str]]  # by source, the headers that each compile of it read

_OURS = Path(__file__).with_name("__aotc_cpu")
# For "-", the search for a quoted include would start in the working folder.
_STDIN = "/proc/self/fd/0" if CAN_MOUNT else "-"

_COMMON = (
    *("-O2", "-w", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections"),
    "-U_FORTIFY_SOURCE",  # whose longjmp distrusts the scheduler's
)
_AS_ON_A_GPU = (
    *("-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-fpermissive", "-Wno-narrowing"),
    "-ffp-contract=off",  # so that every CPU gives the same bits
    # No sanitizer's library is linked: checks.h answers these.
    "-fsanitize=integer-divide-by-zero,shift-exponent,float-cast-overflow,return",
    "-fno-sanitize-recover=all",
)
_UNDEFINED = re.compile(r"undefined (?:reference to [`']([^']+)'|(?:hidden )?symbol: (.+))")
_LACKS = re.compile(r"^'(\w+)' was not declared|^use of undeclared identifier '(\w+)'")


def build_library(sources: Sequence[Source], capability: int, listings: Listings) -> bytes:
    """Adds to `listings` the headers that each source read."""
    with tempfile.TemporaryDirectory() as scratch:
        is_in_step = any(source.asks_for_active_lanes for source in sources)
        compiler = _Compiler(Path(scratch), is_in_step)
        inline_ptx: list[tuple[str, int]] = []
        objects = []
        for number, source in enumerate(sources):
            text = functools.partial(host_text, source, number, capability, is_in_step)
            preprocessed = compiler.preprocess(source, text, inline_ptx)
            listings[source.unit.source].append(f"{preprocessed.listing}\n{NAME_MAP}")
            objects.append(compiler.compile(source, preprocessed, f"source{number}"))
        return compiler.link(objects, inline_ptx)


class _Compiler:
    def __init__(self, scratch: Path, is_in_step: bool) -> None:
        command = find_host_compiler()
        if command is None:
            raise Refusal(Diagnostic("error", "there is no host compiler", remedy=MISSING))
        self._command = [*command, *_COMMON]
        self._scratch = scratch
        is_clang = b"clang" in self._run("--version").stdout
        # Without this, g++ looks for a function to initialise each `extern __shared__` array.
        self._for_kernels = [] if is_clang else ["-fno-extern-tls-init"]
        if is_in_step:  # see scheduler.cpp
            coverage = "-fsanitize-coverage=trace-pc" + ",no-prune" * is_clang
            self._for_kernels += ["-O0", "-fno-omit-frame-pointer", coverage]

    def preprocess(
        self, source: Source, text: Callable[[Mounts], str], inline_ptx: list[tuple[str, int]]
    ) -> Preprocessed:
        unit, path = source.unit, self._scratch / "source.cpp"
        known = len(inline_ptx)
        results: list[Preprocessed] = []

        def run(mounts: Mounts) -> Output:
            path.write_bytes(encode(text(mounts)))
            flags = [*_language(unit), *_macros(unit), *_search_path(unit, mounts)]
            result = self._run("-E", *flags, _STDIN, stdin=path, descriptors=mounts.descriptors)

            def portable(text: str) -> str:
                text = text.replace(_STDIN, "<stdin>") if CAN_MOUNT else text
                return mounts.portable(text).replace(f"{SYSTEM}{_OURS.parent}/", "")

            del inline_ptx[known:]
            results.append(Preprocessed(_decoded(result.stdout), portable, inline_ptx))
            log = portable(_decoded(result.stderr))
            return Output(not result.returncode, log, "", b"", (), headers=results[-1].listing)

        output = with_changed_headers(unit, run, source.listing)
        if not output.succeeded:
            raise Refusal(*_errors(output.log, unit))
        return results[-1]

    def compile(self, source: Source, preprocessed: Preprocessed, name: str) -> str:
        unit = source.unit
        flags = [*_language(unit), *self._for_kernels, *(["-g", "-O0"] * unit.options.debug)]
        flags += ["-fsanitize=null,alignment"] * source.checks_pointers
        flags += [f"-ffile-prefix-map={self._scratch}=.", f"-ffile-prefix-map={os.getcwd()}=."]
        path, logs = self._scratch / f"{name}.ii", []
        for text in preprocessed.attempts():
            path.write_bytes(encode(text))
            # From the manifest's folder, where it can quote the line of an error.
            result = self._run("-c", *flags, str(path), "-o", str(path.with_suffix(".o")))
            if not result.returncode:
                return f"{name}.o"
            logs.append(_decoded(result.stderr))
        raise Refusal(*min((_errors(log, unit) for log in logs), key=len))

    def link(self, objects: Sequence[str], inline_ptx: Sequence[tuple[str, int]]) -> bytes:
        arrays = {name for file in objects for name in _extern_shared(self._scratch / file)}
        (self._scratch / "shared.s").write_text(_dynamic_shared(sorted(arrays)))
        result = self._run(
            *("-std=c++17", "-shared", "-o", "library.so", *objects, "shared.s"),
            *(str(_OURS / "scheduler.cpp"), *(f"-isystem{folder}" for folder in _toolkit())),
            f"-ffile-prefix-map={_OURS.parent}/=",
            "-Wl,--gc-sections,--as-needed,--no-undefined,-Bsymbolic,-z,noexecstack",
            cwd=self._scratch,
        )
        if result.returncode:
            raise Refusal(*_link_errors(_decoded(result.stderr), inline_ptx))
        return (self._scratch / "library.so").read_bytes()

    def _run(
        self,
        *arguments: str,
        stdin: Path = Path(os.devnull),
        cwd: Path | None = None,
        descriptors: Sequence[int] = (),
    ) -> subprocess.CompletedProcess[bytes]:
        with stdin.open("rb") as file:
            return subprocess.run(
                [*self._command, *arguments],
                stdin=file,
                capture_output=True,
                cwd=cwd,
                pass_fds=descriptors,
                env=os.environ | {"LC_ALL": "C"},
            )


def _language(unit: Unit) -> list[str]:
    version = max(17, int(unit.options.std[-2:]))  # our headers need C++17
    return [f"-std=c++{version}", *_AS_ON_A_GPU]


def _macros(unit: Unit) -> Iterator[str]:
    """Those that `host_text` does not define."""
    for flag in flags_for(split_defines(unit.options)[0]):
        name, _, value = flag.partition("=")
        short = {"--define-macro": "-D", "--undefine-macro": "-U"}.get(name)
        if short:
            yield short + value
        elif name == "--compiler-options" and re.match(r"-f(un)?signed-char", value):
            yield value


def _search_path(unit: Unit, mounts: Mounts) -> list[str]:
    first = len(OWN_HEADERS)
    system = [SYSTEM + str(_OURS.parent), *map(toolkit_name, range(first, first + len(_toolkit())))]
    return [
        *("-x", "c++", *neighbours.search_flags(unit, mounts)),
        *(f"-I{mounts.spell(folder)}" for folder in include_dirs_of(unit.options)),
        *(f"-isystem{mounts.spell(folder)}" for folder in system),
        f"-idirafter{mounts.spell(preludes.FOLDER)}",
    ]


def _toolkit() -> Sequence[str]:
    return find_toolkit().include_dirs[len(OWN_HEADERS) :]


def _extern_shared(path: Path) -> Iterator[str]:
    """The `extern __shared__` arrays, which are thread-local and never defined."""
    table = ELFFile(io.BytesIO(path.read_bytes())).get_section_by_name(".symtab")
    assert isinstance(table, SymbolTableSection)
    for symbol in table.iter_symbols():
        is_extern = symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["type"] == "STT_TLS"
        if is_extern and symbol.name not in INDICES and "__aotc" not in symbol.name:
            yield symbol.name


def _dynamic_shared(names: Sequence[str]) -> str:
    """They all start at one address, which only assembly can say."""
    lines = ['.section .tbss,"awT",%nobits', ".balign 1024"]
    lines += [f".globl {name}; .hidden {name}; {name}:" for name in names]
    return "\n".join([*lines, f".zero {MAX_SHARED_ON_CPU}", ""]) if names else ""


def _errors(log: str, unit: Unit) -> list[Diagnostic]:
    errors = []
    context = re.compile(r"\S+: (In|At) ")
    log = "\n".join(line for line in log.split("\n") if not context.match(line))
    for found in read_diagnostics(log):
        if found.severity == "error":
            if found.file in (TABLE, "<stdin>") or found.file.startswith(_OURS.name):
                found = replace(found, file=unit.source, line=None)
            message = f"the host compiler says: {found.message}"
            if lacked := _LACKS.match(found.message):
                message = f"the cpu target has no `{lacked[1] or lacked[2]}`"
            detail = tuple(line for line in found.detail if re.match(r"[ \d]*\|", line))[:2]
            errors.append(replace(found, message=message, detail=detail, remedy=REMEDY))
    return errors or [_failure(log)]


def _link_errors(log: str, inline_ptx: Sequence[tuple[str, int]]) -> list[Diagnostic]:
    errors = []
    for name in dict.fromkeys(demangle(a or b) for a, b in _UNDEFINED.findall(log)):
        if marker := re.search(rf"{INLINE_PTX}(\d+)", name):
            errors.append(refusal("inline PTX", *inline_ptx[int(marker[1])]))
        else:
            errors.append(refusal(f"a call of `{name}`, which no source defines for it"))
    return errors or [_failure(log)]


def _failure(log: str) -> Diagnostic:
    detail = tuple(log.splitlines()[-10:])
    return Diagnostic("error", "the host compiler failed", detail=detail, remedy=MISSING)


def _decoded(output: bytes) -> str:
    return output.decode(errors="surrogateescape")
