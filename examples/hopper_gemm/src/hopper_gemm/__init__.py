"""`linear(x, w)` is x @ w.T in half precision. Import it from `hopper_gemm.torch`."""
