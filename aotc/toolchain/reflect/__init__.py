"""Learning what kernels a source has, and what they take."""
