from __future__ import annotations

import click

from aotc.cli.messages import print_json
from aotc.cli.options import json_option
from aotc.cli.output import write_stdout
from aotc.errors import scratch_space
from aotc.wording import inert

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


@click.command()
@json_option
@scratch_space()
def doctor(as_json: bool) -> None:
    """Check the toolchain and the driver, and run a kernel on each GPU."""
    from aotc.doctor.examination import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:6}", fg=_COLOURS[finding.status])
            remedy = f"\n{'':18}{finding.remedy}" if finding.remedy else ""
            write_stdout(f"{status}  {finding.subject:8}  {inert(finding.text + remedy)}\n")
    is_sound = all(finding.status != "failed" for finding in findings)
    if as_json:
        print_json({"ok": is_sound, "findings": [finding._asdict() for finding in findings]})
    click.get_current_context().exit(0 if is_sound else 1)
