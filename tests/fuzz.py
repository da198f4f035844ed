"""A coverage-guided fuzzer for `aotc inspect`, which is run by hand. See docs/testing.md."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["aotc.binary", "aotc.report"]):
    import aotc.report.inspection  # noqa: F401 (aotc.inspect would import it too late)
    from tests.damage import read_or_refused


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")

        def attempt(data):
            path.unlink(missing_ok=True)  # an earlier input may still be mapped
            path.write_bytes(data)
            read_or_refused(path)

        atheris.Setup(sys.argv, attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
