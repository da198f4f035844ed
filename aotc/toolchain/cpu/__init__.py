"""The `cpu` target: a CUDA source, the headers in include/ and a host compiler make a library."""
