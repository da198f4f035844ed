"""Reading the files of the generated package that this copy of the runtime belongs to."""

from __future__ import annotations

import os
import sys

from .errors import NoImageError, PackageError
from .platforms import code_of, host_platform

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .spec import FileSpec, ImageSpec

REBUILT = (
    "If the package was rebuilt while this program ran, restart the program; "
    "otherwise rebuild or reinstall it."
)


def missing_module_error(error: ModuleNotFoundError) -> PackageError:
    return PackageError(f"the module {error.name} is missing. {REBUILT}")


def read_beside(module: Any, path: str) -> bytes:
    """Read a file of a module's package. Raises PackageError."""
    try:
        # The module's loader also reads from inside a zip file.
        return bytes(module.__spec__.loader.get_data(path))
    except OSError as error:
        reason = error.strerror or "it is missing"
        raise PackageError(f"cannot read {path}: {reason}. {REBUILT}") from None


class PackageFiles:
    """A package's files, and the version of the CUDA `toolkit` that built them."""

    def __init__(self, name: str, record: str, toolkit: tuple[int, int]) -> None:
        self.name = name
        self.toolkit = toolkit
        self._module: Any = sys.modules[name]
        self._record_file = record
        self._metadata: dict[str, dict[str, Any]] | None = None

    def path(self, file: str) -> str:
        return os.path.join(os.path.dirname(self._module.__file__), *file.split("/"))

    def read(self, file: str) -> bytes:
        return read_beside(self._module, self.path(file))

    def read_verified(self, file: FileSpec | ImageSpec) -> bytes:
        """Read a file. Raises PackageError if its size or SHA-256 differs from the build's."""
        import hashlib

        data, path = self.read(file.path), self.path(file.path)
        is_library = path.endswith((".so", ".dll"))  # which packaging tools may have patched
        if len(data) != file.size and not is_library:
            raise PackageError(f"{path} has {len(data)} bytes, not {file.size}. {REBUILT}")
        if hashlib.sha256(code_of(data) if is_library else data).hexdigest() != file.sha256:
            raise PackageError(f"{path} is damaged: its SHA-256 hash is wrong. {REBUILT}")
        return data

    def read_library(self, file: FileSpec, failure: str) -> bytes:
        """Like `read_verified`. Raises NoImageError, with `failure`, for another platform's."""
        built_for = file.path.split(".")[-2]
        if built_for != host_platform():
            raise NoImageError(
                f"{failure}: it was built for {built_for}, and this is {host_platform()}. "
                "Build the package on this platform."
            )
        return self.read_verified(file)

    def metadata(self, variant_name: str) -> dict[str, Any]:
        """A variant's entry in the build record."""
        if self._metadata is None:
            import json

            try:
                record = json.loads(self.read(self._record_file))
            except ValueError:
                raise PackageError(
                    f"{self.path(self._record_file)} is damaged. {REBUILT}"
                ) from None
            built_by = {key: record[key] for key in ("aotc", "compiler")}
            self._metadata = {row["name"]: {**built_by, **row} for row in record["variants"]}
        return self._metadata[variant_name]
