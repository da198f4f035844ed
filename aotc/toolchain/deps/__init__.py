"""Which files a result depends on, and whether they have changed."""
