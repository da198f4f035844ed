"""Getting each job's result: from the cache, from a worker process, or from a cluster."""
