"""What `aotc init` writes for existing files of kernels."""
