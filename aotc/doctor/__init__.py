"""Whether this machine can build kernels, and run them."""
