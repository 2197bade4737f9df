"""The EM loop, the product of families that it fits, and the pass over the data."""
