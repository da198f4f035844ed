"""Messages as GitHub Actions' workflow commands, which it shows beside the lines of a change."""

from __future__ import annotations

import os
import re

_COMMANDS = {"error": "error", "warning": "warning", "remark": "notice"}


def annotation(severity: str, place: str, body: str) -> str:
    file, _, line = place.rpartition(":")
    if not line.isdecimal():
        file, line = place, ""
    properties = {"title": "aotc"}
    # GitHub knows files by their paths in the repository, wherever the step runs.
    top = os.path.join(os.path.realpath(os.environ.get("GITHUB_WORKSPACE", ".")), "")
    if os.path.isfile(file) and (path := os.path.realpath(file)).startswith(top):
        properties["file"] = path.removeprefix(top).replace(os.sep, "/")
        properties |= {"line": line} if line else {}
    else:
        body = f"{place}: {body}"
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::{_COMMANDS[severity]} {listed}::{_escaped(body)}"


def _escaped(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)
