from __future__ import annotations

import json
import os
from importlib import resources
from pathlib import Path

import click

from aotc.errors import InputError
from aotc.manifest.files import DEFAULT_MANIFEST

_EXAMPLE_SOURCE = "templates/axpy.cu.j2"


@click.command()
@click.argument("files", metavar="[FILE.cu]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--name", default="mykernels", show_default=True, help="The package's import name.")
def init(files: tuple[Path, ...], name: str) -> None:
    """Write a kernels.toml here: for the kernels in these files, or for an example."""
    from aotc.manifest.keys import Key
    from aotc.manifest.names import check_package_name

    check_package_name(name, Key("--name", ""))
    starter = resources.files(__package__) / "starter"
    manifest = (starter / "package.toml").read_text("utf-8").replace("mykernels", name)
    if files:
        contents = {DEFAULT_MANIFEST: manifest + _tables_for(files)}
    else:
        contents = {
            DEFAULT_MANIFEST: manifest + (starter / "axpy.toml").read_text("utf-8"),
            _EXAMPLE_SOURCE: (starter / "axpy.cu.j2").read_text("utf-8"),
        }
    for file in contents:
        if os.path.lexists(file):
            raise InputError(file, "already exists", "Move it away, or run this in another folder.")
    for file, text in reversed(contents.items()):
        try:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
        except OSError as error:
            remedy = "Check the permissions."
            raise InputError(file, f"cannot be written: {error.strerror}", remedy) from None
    click.echo(f"Wrote {' and '.join(contents)}. Next: aotc build", err=True)


def _tables_for(files: tuple[Path, ...]) -> str:
    from aotc.codegen.names import identifier, unused
    from aotc.manifest.files import decode, read_bytes
    from aotc.toolchain.declarations import declared_kernels

    tables, taken = [], {"runtime"}
    for file in dict.fromkeys(files):
        kernels = declared_kernels(decode(read_bytes(file, str(file)), str(file)))
        if not kernels:
            raise InputError(str(file), "has no __global__ function", "Leave the file out.")
        for kernel in kernels:
            name = unused(identifier(kernel.name.lstrip("_")), taken)
            taken.add(name)
            lines = [
                f"[kernels.{name}]",
                f"source = {_quoted(Path(os.path.relpath(file)).as_posix())}",
            ]
            if kernel.template is not None:
                lines += kernel.instantiation()
                click.echo(f"{file}: {kernel.name} is a template; fill in its table.", err=True)
            elif kernel.qualified_name != name:
                lines.append(f"entry = {_quoted(kernel.qualified_name)}")
            prefix = "" if kernel.template is None else "# "
            tables.append("".join(f"{prefix}{line}\n" for line in lines))
    advice = '# Give each kernel a `block` and a `grid`, such as 256 and "cdiv(n, 256)",\n'
    return "\n" + advice + "# or pass block= and grid= in each call.\n\n" + "\n".join(tables)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
