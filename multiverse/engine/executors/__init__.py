"""Executors that run tasks on threads or on a Dask cluster, and the functions that start them."""
