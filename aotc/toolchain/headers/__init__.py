"""What makes a source see under NVRTC what it would under nvcc. See README.md."""
