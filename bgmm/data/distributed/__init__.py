"""Dask input. Nothing here is imported until a Dask array or DataFrame is seen."""
