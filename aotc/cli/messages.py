"""Errors and warnings in the form that editors link to, and JSON documents."""

from __future__ import annotations

import json
import os

import click

from aotc.errors import Error

JSON_SCHEMA = 1

_COLOURS = {"error": "red", "warning": "yellow", "remark": "cyan"}


def print_message(severity: str, place: str, body: str) -> None:
    label = click.style(f"{severity}:", fg=_COLOURS[severity], bold=True)
    click.echo(f"{click.style(f'{place}:', bold=True)} {label} {body}", err=True)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        from aotc.cli.annotations import annotation

        click.echo(annotation(severity, place, body), err=True)


def print_json_error(error: Error) -> None:
    print_json({"error": {"place": error.place, "cause": error.cause, "remedy": error.remedy}})


def print_json(fields: dict[str, object]) -> None:
    click.echo(json.dumps({"schema": JSON_SCHEMA, **fields}, indent=2))
