"""Checking the compiled kernels against one another, the manifest and its `limits`."""
