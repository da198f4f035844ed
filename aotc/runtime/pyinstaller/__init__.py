"""Where PyInstaller finds its hook. aotc, and each wheel that it builds, name this entry point."""

import os


def hook_dirs() -> list[str]:
    return [os.path.dirname(__file__)]
