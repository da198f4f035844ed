"""Compiled jobs, kept by what they were made from."""
