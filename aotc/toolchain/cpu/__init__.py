"""The `cpu` target: a kernel's PTX, translated to C, becomes a library for the host."""
