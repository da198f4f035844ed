"""Every step of docs/tutorial.md, from installing aotc to testing the wheel."""

import json
import os
import sys

from tests.full.environments import pip
from tests.test_tutorial import Reader, sections


def test_every_step(project):
    # `python3` is this Python, but outside the environment that has aotc.
    path = os.pathsep.join([os.path.join(sys.base_prefix, "bin"), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    reader = Reader(project.root, environment | {"PATH": path})
    for section in sections():
        reader.follow(section)

    listed = json.loads(pip(reader.folder / "fresh", "list", "--format=json"))
    names = {package["name"] for package in listed}
    assert "rmsnorm" in names
    assert not [name for name in names if name.startswith(("aotc", "cuda", "nvidia", "zig"))]
