"""Signatures in, the Python of a package out."""
