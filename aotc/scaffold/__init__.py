"""What `aotc init` writes for existing CUDA files."""
