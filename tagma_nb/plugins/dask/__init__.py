"""The Dask executor: `session` is our side of it, and `remote` the workers'."""
