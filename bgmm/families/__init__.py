"""The distributions of blocks. Only this package knows one family from another."""
