"""Which aotc made a result. Two installs from git may differ and yet share a version."""

from __future__ import annotations

import functools
import hashlib
import os

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@functools.cache
def code_identity(*folders: str) -> str:
    """A hash of the source in these folders of aotc."""
    identity = hashlib.sha256()
    for folder in folders:
        for name in sorted(os.listdir(os.path.join(_PACKAGE, folder))):
            if name.endswith((".py", ".pyi", ".j2", ".h")):
                with open(os.path.join(_PACKAGE, folder, name), "rb") as file:
                    identity.update(file.read())
    return identity.hexdigest()
