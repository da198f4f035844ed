"""Running jobs on Dask workers that share no file system with this machine."""
