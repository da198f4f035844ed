"""Fatbins, cubins and PTX: bytes in, records out. Needs no CUDA library."""
