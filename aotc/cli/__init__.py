"""The command line: the only place that prints or exits."""

from __future__ import annotations

import importlib
import itertools
import sys
from typing import Any, NoReturn

import click

from aotc.cli.messages import print_json_error, print_message
from aotc.cli.output import buffer_stdout, lost_stdout, say
from aotc.errors import NO_ROOM, Error, InputError
from aotc.version import __version__
from aotc.wording import inert

_INTERRUPTED = 130
# Each is imported when it is used, so that no command pays for another's imports.
_COMMANDS = (
    *("build", "cache", "diff", "doctor", "init", "inspect"),
    *("render", "sanitize", "schema", "trace", "tune"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name, load every command so that click can suggest one.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            self.add_command(getattr(importlib.import_module(f"aotc.cli.{name}"), name))
        return self.commands.get(cmd_name)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        buffer_stdout()
        try:
            return super().main(*args, **kwargs)
        except Error as error:  # stdout failed while printing another error's JSON
            _fail(error)
        except OSError as error:  # stdout failed under click's own output, such as the help
            if error.errno not in NO_ROOM:
                raise
            _fail(lost_stdout(error))

    def invoke(self, ctx: click.Context) -> Any:
        # Read the raw arguments, since parsing them may be what fails. After `--` come a program's.
        as_json = "--json" in itertools.takewhile("--".__ne__, ctx.args)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if as_json:
                print_json_error(InputError("aotc", error.format_message(), "See --help."))
            raise click.UsageError(inert(error.format_message()), error.ctx) from None
        except Error as error:
            for message in error.messages():
                print_message(*message)
            if as_json:
                print_json_error(error)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            say("Interrupted.")
            ctx.exit(_INTERRUPTED)


def _fail(error: Error) -> NoReturn:
    print_message(*error.messages()[0])
    sys.exit(error.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="aotc")
def main() -> None:
    """Build CUDA kernels ahead of time into a typed Python package that needs only the driver.

    Exit status: 0 done; 1 a compile, link, limit or check failed; 2 a wrong file or usage.
    """
