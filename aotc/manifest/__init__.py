"""kernels.toml: read, checked, expanded into variants and rendered into CUDA source."""
