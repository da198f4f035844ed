"""Headers and rewrites that make a source compile under NVRTC as under nvcc. See README.md."""
