from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

import click

from aotc import api
from aotc.cli.options import manifest_option
from aotc.cli.output import say, write_stdout
from aotc.manifest.files import encode
from aotc.wording import inert, printable


@click.command()
@click.argument("kernel")
@click.argument("settings", metavar="[PARAM=VALUE]...", nargs=-1)
@manifest_option
def render(kernel: str, settings: tuple[str, ...], manifest: Path) -> None:
    """Print a variant's CUDA source.

    A param that is left out takes its default, or else its first value.
    """
    params = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise click.BadParameter(f"write {name}=VALUE", param_hint=repr(setting))
        params[name] = value
    variant, source = api.render(kernel, params, manifest=manifest)
    say(f"// {printable(variant)}")
    write_stdout(encode(inert(source) if _is_displayed() else source))


def _is_displayed() -> bool:
    """Whether stdout is a terminal or a GitHub Actions log, and so needs escaping.

    A file or a compiler must get the exact source.
    """
    with contextlib.suppress(OSError):  # an in-memory stream has no descriptor
        if os.path.isfile(sys.stdout.fileno()):
            return False
    return sys.stdout.isatty() or "GITHUB_ACTIONS" in os.environ
