from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
from importlib import resources
from pathlib import Path

import click

from aotc.cache.settings import open_store
from aotc.cache.store import Store
from aotc.cli.messages import print_message
from aotc.cli.options import cache_dir_option
from aotc.cli.output import say
from aotc.errors import InputError, scratch_space
from aotc.manifest.files import DEFAULT_MANIFEST, encode

_EXAMPLE_SOURCE = "templates/axpy.cu.j2"


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--name", default="mykernels", show_default=True, help="The package's import name.")
@click.option("--modules", is_flag=True, help="Make a module of every file.")
@click.option(
    "--target",
    "spellings",
    multiple=True,
    help="Build for this target, not for every GPU. Repeats.",
)
@cache_dir_option
@scratch_space()
def init(
    files: tuple[Path, ...],
    name: str,
    modules: bool,
    spellings: tuple[str, ...],
    cache_dir: Path | None,
) -> None:
    """Write a kernels.toml here: for the kernels in these files, or for an example.

    CUDA files are compiled for the oldest target, to find their kernels and the settings that they
    need. The first build takes those compiles from the cache. A .py file is imported, as Triton.
    """
    from aotc.manifest.keys import Key
    from aotc.manifest.names import check_package_name

    check_package_name(name, Key("--name", ""))
    starter = resources.files(__package__) / "starter"
    manifest = (starter / "package.toml").read_text("utf-8").replace("mykernels", name)
    if targets := _checked_targets(spellings):
        manifest = re.sub(r"(?m)^#.*\n", "", manifest) + f"targets = {json.dumps(targets)}\n"
    for file in (DEFAULT_MANIFEST, *([] if files else [_EXAMPLE_SOURCE])):
        if os.path.lexists(file):
            raise InputError(file, "already exists", "Move it away, or run this in another folder.")
    if files:
        tables, can_build = _tables_for(files, targets, open_store(cache_dir), only_modules=modules)
        contents = {DEFAULT_MANIFEST: manifest + tables}
    else:
        can_build = True
        contents = {
            DEFAULT_MANIFEST: manifest + (starter / "axpy.toml").read_text("utf-8"),
            _EXAMPLE_SOURCE: (starter / "axpy.cu.j2").read_text("utf-8"),
        }
    _create(contents)
    step = "aotc build" if can_build else "complete and uncomment a table, then run aotc build"
    say(f"Wrote {' and '.join(contents)}. Next: {step}")


def _checked_targets(spellings: tuple[str, ...]) -> tuple[str, ...]:
    if not spellings:
        return ()
    from aotc.manifest.targets import TargetError, check_supported, parse_targets
    from aotc.toolchain.nvidia.installation import find_toolkit
    from aotc.toolchain.nvidia.nvrtc import supported_capabilities

    try:
        targets = parse_targets(spellings)
        check_supported(targets, supported_capabilities(), find_toolkit().compiler)
    except TargetError as error:
        raise InputError("--target", error.cause, error.remedy) from None
    return targets


def _create(contents: dict[str, str]) -> None:
    """Create all the files or none, since a rerun would refuse to overwrite leftovers."""
    with contextlib.ExitStack() as undo:
        for name, text in contents.items():
            path = Path(name)
            try:
                if not path.parent.is_dir():
                    path.parent.mkdir()
                    undo.callback(path.parent.rmdir)
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(encode(text))
            except OSError as error:
                remedy = "Check the free space and the permissions."
                raise InputError(name, f"cannot be written: {error.strerror}", remedy) from None
        undo.pop_all()


def _tables_for(
    files: tuple[Path, ...], targets: tuple[str, ...], store: Store, *, only_modules: bool
) -> tuple[str, bool]:
    """The text of the tables, and whether any of them is ready to build."""
    from aotc.manifest.languages import language_of
    from aotc.manifest.model import PTX, TRITON
    from aotc.scaffold.probing import probe
    from aotc.scaffold.tables import Tables
    from aotc.scaffold.triton import drafts_of

    tables = Tables(only_modules=only_modules)
    sources = list(dict.fromkeys(map(_as_source, files)))
    for source in sources:
        if language_of(source) == PTX:
            remedy = "Write its table yourself, with a `signature`."
            raise InputError(source, "PTX does not say what its parameters are", remedy)
    in_python = [source for source in sources if language_of(source) == TRITON]
    in_cpp = [source for source in sources if source not in in_python]
    probed = probe(in_cpp, targets, store, only_modules=only_modules) if in_cpp else ()
    added = itertools.chain(
        ((file.source, tables.add(file)) for file in probed),
        ((name, tables.add_triton(name, drafts_of(name, targets, store))) for name in in_python),
    )
    for index, (source, messages) in enumerate(added, 1):
        say(f"[{index}/{len(sources)}] {source}")
        for message in messages:
            print_message(*message.located(Path.cwd()))
    if not tables.texts:
        kind = "@triton.jit" if sources[0] in in_python else "__global__"
        raise InputError(sources[0], f"has no {kind} function", "Name a file that has one.")
    advice = '# Give each kernel a `block` and a `grid`, such as 256 and "cdiv(n, 256)",\n'
    advice += "# or pass block= and grid= in each call.\n"
    if in_python:
        advice += "# A Triton kernel needs only the grid.\n"
    return "\n".join(["", advice, *tables.texts]), tables.can_build


def _as_source(file: Path) -> str:
    is_on_this_drive = file.absolute().drive.lower() == Path.cwd().drive.lower()
    return Path(os.path.relpath(file) if is_on_this_drive else file).as_posix()
