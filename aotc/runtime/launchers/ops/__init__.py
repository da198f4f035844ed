"""A kernel as an op of PyTorch or JAX. Each framework is imported only when its op is asked for."""
