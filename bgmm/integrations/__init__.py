"""Writing results into other packages' objects."""
