"""Has PyInstaller bundle the whole of each generated package that a program imports.

A hook is named after a module, and a package may have any name. But all of them import this one.
"""
# ruff: noqa: N999

from pathlib import Path
from typing import Any


def hook(api: Any) -> None:
    for node in list(api.module_graph.iter_graph()):
        package, _, rest = str(node.identifier).rpartition(".runtime.")
        if rest != "launchers.package" or package == "aotc" or not node.filename:
            continue
        top = Path(node.filename).parents[2]
        for path in [*top.glob("_kernels/*.*"), *top.glob("runtime/**/*.*")]:
            parts = *package.split("."), *path.parent.relative_to(top).parts
            if path.suffix == ".py" and parts[-1] != "pyinstaller":
                api.add_imports(".".join([*parts, path.stem]).removesuffix(".__init__"))
            elif path.suffix not in (".py", ".pyi", ".pyc"):
                api.add_datas([(str(path), "/".join(parts))])
