"""The cache of compiled jobs, keyed by their inputs."""
