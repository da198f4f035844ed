"""The command line: the only place that prints or exits."""

from __future__ import annotations

from typing import Any

import click

from aotc.cli.build import build
from aotc.cli.init import init
from aotc.cli.inspect import inspect
from aotc.cli.messages import print_error
from aotc.cli.render import render
from aotc.errors import Error
from aotc.version import __version__

_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            print_error(error, as_json=ctx.meta.get("json", False))
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[init, build, inspect, render],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="aotc")
def main() -> None:
    """Build CUDA kernels ahead of time into a typed Python package that needs only the driver.

    Exit status: 0 done; 1 a compile or check failed; 2 a wrong manifest, file or usage.
    """
