"""Fuzzers for `aotc inspect` and the PTX parser, run by hand. See docs/testing.md."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["aotc.binary", "aotc.ptx", "aotc.report"]):
    import aotc.report.inspection  # noqa: F401 (aotc.inspect would import it too late)
    from tests.damage import parsed_or_refused, read_or_refused


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")

        def inspect(data):
            path.unlink(missing_ok=True)  # an earlier input may still be mapped
            path.write_bytes(data)
            read_or_refused(path)

        targets = {
            "inspect": inspect,
            "ptx": lambda data: parsed_or_refused(data.decode("latin-1")),
        }
        attempt = targets[sys.argv.pop(1)]
        atheris.Setup(sys.argv, attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
