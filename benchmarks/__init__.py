"""Each module is a benchmark, run from the repository's root: `python -m benchmarks.launch`."""
