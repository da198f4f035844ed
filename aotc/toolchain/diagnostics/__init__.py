"""Turning compiler messages into errors with a place, a cause and a remedy."""
