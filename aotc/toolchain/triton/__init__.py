"""Triton as a front end. Only `server` and the files that it imports ever import Triton."""
