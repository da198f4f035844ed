"""Assembling compiled units into a package's files, and writing those to disk."""
