"""Where jobs run: here, in local worker processes, or on a Dask cluster."""
