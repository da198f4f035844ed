"""kernels.toml: read, checked, expanded into variants and rendered into CUDA source."""

Value = str | int | float | bool  # of a param
