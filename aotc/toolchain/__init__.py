"""NVIDIA's compiler libraries, and the jobs that run them."""
