"""`swiglu(gate, up)` is silu(gate) * up. Import it from `swiglu.torch` or `swiglu.jax`."""
