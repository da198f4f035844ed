"""The hatchling build hook, which puts a manifest's package into a project's wheel."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from aotc import api
from aotc.cli.messages import print_message
from aotc.cli.progress import shown_progress
from aotc.errors import Error, InputError, suggest
from aotc.layout import CONTENT_FOLDER, LIBRARY_SUFFIXES, is_package
from aotc.manifest.files import DEFAULT_MANIFEST
from aotc.manifest.load import load_manifest
from aotc.manifest.model import Manifest
from aotc.pipeline.request import check_no_namesake, package_folder
from aotc.toolchain.platforms import mark_as_changed
from aotc.wording import shown

_PLACE = "pyproject.toml"
_OPTIONS = ("manifest", "only-traced", "drop-losers")
_HATCHLINGS_OPTIONS = (
    "dependencies", "enable-by-default", "require-runtime-dependencies", "require-runtime-features",
)  # fmt: skip
_HOST_LIBRARY = re.compile(r".+\.(\w+)\.(?:so|dll)")
_OLDEST_GLIBC = 17  # the 2.x that hatch_build.py builds the cpu runtime for
_GLIBC_VERSION = re.compile(rb"\0GLIBC_2\.(\d+)")


@hookimpl
def hatch_register_build_hook() -> type[BuildHook]:
    return BuildHook


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]  # its arity varies by release
    PLUGIN_NAME = "aotc"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name != "wheel":  # an sdist carries the sources
            return
        self._scratch = tempfile.TemporaryDirectory(prefix="aotc-")
        try:
            manifest = self._manifest()
            self._check_name(manifest.name)
            self._register_with_pyinstaller(manifest.name)
            if version == "editable":
                self._build_in_place(manifest, build_data)
            else:
                self._build_into_wheel(manifest, build_data)
        except Error as error:
            self._scratch.cleanup()
            for message in error.messages():
                print_message(*message)
            self.app.abort(code=error.exit_status)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.target_name == "wheel":
            self._scratch.cleanup()

    def _manifest(self) -> Manifest:
        for name in self.config.keys() - {*_OPTIONS, *_HATCHLINGS_OPTIONS}:
            remedy = suggest(name, _OPTIONS, "options")
            raise InputError(_PLACE, f"the aotc hook has no option `{name}`", remedy)
        path = self.config.get("manifest", DEFAULT_MANIFEST)
        if not isinstance(path, str):
            remedy = 'For example: manifest = "cuda/kernels.toml"'
            raise InputError(_PLACE, "the aotc hook's `manifest` is not a path", remedy)
        if not Path(self.root, path).exists():
            remedy = "Set the hook's `manifest`. An sdist must include it, and all that it reads."
            raise InputError(path, "there is no such manifest", remedy)
        return load_manifest(Path(self.root, path))

    def _check_name(self, name: str) -> None:
        """Reject a package name that would clash with the project's own modules once installed."""
        top = name.partition(".")[0]
        for out in self._source_folders(top, f"{top}.py"):
            check_no_namesake(package_folder(out, name), name)

    def _pruning(self) -> dict[str, Any]:
        """The pruning options for a wheel.

        Editable installs are never pruned: they are what is traced.
        """
        traces, drops = self.config.get("only-traced", []), self.config.get("drop-losers", False)
        is_list = isinstance(traces, list) and all(isinstance(path, str) for path in traces)
        if not is_list or not isinstance(drops, bool):
            remedy = 'For example: only-traced = ["used.json"] and drop-losers = true'
            raise InputError(_PLACE, "the aotc hook's pruning options have the wrong type", remedy)
        return {"only_traced": [Path(self.root, path) for path in traces], "drop_losers": drops}

    def _build_into_wheel(self, manifest: Manifest, build_data: dict[str, Any]) -> None:
        package = _build(manifest, Path(self._scratch.name), **self._pruning())
        libraries = (_HOST_LIBRARY.fullmatch(p.name) for p in package.glob(f"{CONTENT_FOLDER}/*"))
        platform = next((library[1] for library in libraries if library), None)
        for path in sorted(filter(Path.is_file, package.rglob("*"))):
            # A platform's wheel has no use for another's libraries.
            if not (platform and path.suffix in LIBRARY_SUFFIXES and platform not in path.name):
                build_data["force_include"][str(path)] = str(path.relative_to(self._scratch.name))
        self._leave_out_earlier_builds(manifest)
        self._defeat_uvs_cache()
        if platform:
            build_data["pure_python"] = False
        # Not build_data["tag"], which would overrule a later hook that has a compiled extension.
        tag = re.sub("^linux", _manylinux_for(package), platform or "any")
        self.build_config.builder.get_default_tag = lambda: f"py3-none-{tag}"

    def _defeat_uvs_cache(self) -> None:
        """uv reuses a folder's wheel until pyproject.toml changes, even if a source has."""
        has_keys = "cache-keys" in self.metadata.config.get("tool", {}).get("uv", {})
        is_sdist = Path(self.root, "PKG-INFO").exists()
        if has_keys or is_sdist or "UV" not in os.environ:
            return
        with contextlib.suppress(OSError):
            mark_as_changed(Path(self.root, _PLACE))

    def _register_with_pyinstaller(self, name: str) -> None:
        hooks = self.metadata.core.entry_points.setdefault("pyinstaller40", {})
        # PyInstaller reads only the entry point of this name, so a project's own comes first.
        hooks.setdefault("hook-dirs", f"{name}.runtime.pyinstaller:hook_dirs")

    def _leave_out_earlier_builds(self, manifest: Manifest) -> None:
        """Exclude any package that an editable install or `aotc build` left in the source tree."""
        for out in self._source_folders(manifest.name.partition(".")[0]):
            package = package_folder(out, manifest.name)
            if is_package(package):
                names = (str(path.relative_to(out)) for path in package.rglob("*"))
                self.build_config.build_reserved_paths.update(names)
            elif package.exists() and any(package.rglob("*.py")):
                remedy = f"Give the kernels a name of their own, such as {manifest.name}._kernels."
                raise InputError(shown(package), "exists, and aotc did not write it", remedy)

    def _build_in_place(self, manifest: Manifest, build_data: dict[str, Any]) -> None:
        """For an editable install, build into `out`, where `aotc build` can update the package."""
        out = manifest.root / manifest.out
        parent, is_nested, _ = manifest.name.partition(".")
        homes = self._source_folders(parent) if is_nested else []
        if homes and not any(home.resolve() == out.resolve() for home in homes):
            raise (manifest.key / "package" / "out").error(
                f"`aotc build` would never update an editable install, which is inside `{parent}`",
                f"Set `out` to the folder that holds it: {shown(homes[0])}",
            )
        _build(manifest, out)
        if not homes:
            path_file = Path(self._scratch.name, f"_aotc_{manifest.name}.pth")
            path_file.write_text(f"{out.resolve()}\n", "locale")  # as `site` reads it
            # If `force_include_editable` is not empty, hatchling uses it instead of
            # `force_include`.
            forced = build_data["force_include_editable"] or build_data["force_include"]
            forced[str(path_file)] = path_file.name

    def _source_folders(self, *names: str) -> list[Path]:
        """The folders from which these top-level packages or modules go into the wheel."""
        builder = self.build_config.builder
        try:
            files = list(builder.recurse_selected_project_files())
        except ValueError:  # hatchling found no Python to ship
            return []
        folders = {
            Path(file.path).parents[len(parts) - 1]
            for file in files
            if (parts := Path(file.distribution_path).parts)[0] in names
        }
        return sorted(folders)


def _manylinux_for(package: Path) -> str:
    """A library of setups names the versions that it needs of the build machine's glibc."""
    libraries = (path.read_bytes() for path in package.glob(f"{CONTENT_FOLDER}/*.so"))
    needed = [int(minor) for data in libraries for minor in _GLIBC_VERSION.findall(data)]
    return f"manylinux_2_{max([_OLDEST_GLIBC, *needed])}"


def _build(manifest: Manifest, out: Path, **options: Any) -> Path:
    with shown_progress(explain=False) as progress:
        result = api.build(manifest.root / manifest.file, out=out, progress=progress, **options)
    for warning in result.warnings:
        print_message(*warning.located(result.root))
    return result.package
