"""NVIDIA's libraries and programs: where they are, how they are called, and their logs."""
